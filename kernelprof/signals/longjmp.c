/*
 * With _FORTIFY_SOURCE, glibc aborts a jump down the stack unless the kernel reports that it starts
 * on the alternate stack. The kernel has only the runtime's, so skip the check on the program's.
 */
#include <setjmp.h>

#include "kernelprof/signals/altstack.h"
#include "kernelprof/support/real_functions.h"

[[noreturn]] void __longjmp_chk(sigjmp_buf target, int value);

KP_INTERPOSE void __longjmp_chk(sigjmp_buf target, int value)
{
	if (!kp_is_on_program_altstack() && kp_get_real_functions()->longjmp_chk)
		kp_get_real_functions()->longjmp_chk(target, value);
	siglongjmp(target, value);
}
