/* The input is a seccomp filter, valid or not. Its first bytes also serve as the system call. */
#include <stdlib.h>
#include <string.h>

#include "kernelprof/seccomp/interpreter.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const size_t length = size / sizeof(struct sock_filter);
	struct seccomp_data call = { 0 };

	if (length == 0)
		return 0;
	struct sock_filter *code = malloc(length * sizeof *code);

	memcpy(code, data, length * sizeof *code);
	memcpy(&call, data, KP_MIN(size, sizeof call));
	const uint32_t action = kp_run_seccomp_filter(code, length, &call);

	require(kp_run_seccomp_filter(code, length, &call) == action);
	free(code);
	return 0;
}
