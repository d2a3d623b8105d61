/* The input is a .kprof, decoded unchanged and then with a corrected size and checksum. */
#include <stdlib.h>

#include "gmon/format/kprof.h"
#include "gmon/format/kprof_format.h"
#include "tests/fuzz/fuzz.h"

static void decode_and_check(const void *bytes, size_t size)
{
	struct kp_profile profile;
	const char *error_message;

	kp_profile_init(&profile);
	if (kp_kprof_decode(&profile, bytes, size, &error_message) == 0)
		check_profile_operations(&profile);
	kp_profile_release(&profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	decode_and_check(data, size);
	if (size < sizeof(struct kp_kprof_header))
		return 0;

	struct kp_kprof_header *header = malloc(size);

	memcpy(header, data, size);
	header->size = size;
	header->checksum = kp_kprof_checksum((const uint8_t *)header, size);
	decode_and_check(header, size);
	free(header);
	return 0;
}
