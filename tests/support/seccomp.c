/* Seccomp filters that simulate those of a container or a service. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/support/harness.h"

void filter_system_call(int number, unsigned action)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { KP_COUNT_OF(rules), rules };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
		perror("cannot install a seccomp filter");
		_exit(126);
	}
}

void deny_perf(void)
{
	filter_system_call(SYS_perf_event_open, SECCOMP_RET_ERRNO | EPERM);
}

void kill_on_perf(void)
{
	filter_system_call(SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS);
}
