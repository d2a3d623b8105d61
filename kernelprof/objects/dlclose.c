/*
 * Detects library unloading, so that a library loaded at the same address inherits no counts.
 * __cxa_finalize sees every unload, including glibc's internal ones, while the library is still
 * mapped and can still make calls. Only dlclose knows when the unload is complete.
 */
#include "kernelprof/objects/object_table.h"
#include "kernelprof/patching/sites.h"
#include "kernelprof/runtime/fork.h"
#include "kernelprof/support/real_functions.h"
#include "kernelprof/support/stacks.h"

void __cxa_finalize(void *library);

KP_INTERPOSE void __cxa_finalize(void *library)
{
	if (kp_get_real_functions()->cxa_finalize)
		kp_get_real_functions()->cxa_finalize(library);
	if (!library || !kp_ensure_process() || !kp_mark_object_closing((uintptr_t)library))
		return;
	/* Wait for any thread that is patching the library's text before it is unmapped. */
	const uint64_t mask = kp_block_signals();
	kp_sites_lock();
	kp_sites_unlock();
	kp_set_signal_mask(mask);
}

static void drop_closed(void *)
{
	kp_remove_closed_objects();
	kp_sites_lock();
	kp_remove_unloaded_sites();
	kp_sites_unlock();
}

KP_INTERPOSE int dlclose(void *handle)
{
	const int result =
		kp_get_real_functions()->dlclose ? kp_get_real_functions()->dlclose(handle) : -1;

	if (kp_ensure_process())
		kp_run_isolated(drop_closed, nullptr);
	return result;
}
