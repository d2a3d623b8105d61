/* Resource limits and seccomp filters with which a service sandboxes itself. */
#ifndef KP_TESTS_PROGRAMS_RESTRICTIONS_H
#define KP_TESTS_PROGRAMS_RESTRICTIONS_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "tests/programs/work.h"

#define DENIED (SECCOMP_RET_ERRNO | EPERM)

UNINSTRUMENTED void set_limit(__rlimit_resource_t resource, rlim_t value)
{
	const struct rlimit limit = { value, value };

	REQUIRE(setrlimit(resource, &limit) == 0);
}

/* Applies `action` to system call `number` if its third argument has all of `flags` set. */
UNINSTRUMENTED void filter_syscall_with_flags(unsigned number, unsigned flags, unsigned action)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, flags),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, flags, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { COUNT_OF(rules), rules };

	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

UNINSTRUMENTED void filter_syscall(unsigned number, unsigned action)
{
	filter_syscall_with_flags(number, 0, action);
}

/* As systemd's MemoryDenyWriteExecute= does on older kernels. */
UNINSTRUMENTED void deny_writable_code_by_seccomp(void)
{
	filter_syscall_with_flags(SYS_mmap, PROT_WRITE | PROT_EXEC, DENIED);
	filter_syscall_with_flags(SYS_mprotect, PROT_EXEC, DENIED);
}

/* PR_SET_MDWE, from Linux 6.3. */
UNINSTRUMENTED void deny_writable_code(void)
{
	if (prctl(65, 1, 0, 0, 0) != 0)
		deny_writable_code_by_seccomp();
}

/* Also denies writes through /proc/self/mem. */
UNINSTRUMENTED void deny_code_patching(void)
{
	deny_writable_code_by_seccomp();
	filter_syscall(SYS_pwrite64, DENIED);
}

#endif
