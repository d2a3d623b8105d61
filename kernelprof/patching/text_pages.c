#include "kernelprof/patching/text_pages.h"

#include <string.h>

#include "kernelprof/runtime/runtime.h"
#include "kernelprof/seccomp/filters.h"

#define MAX_WRITABLE_PAGES 256
#define PROT_RX (PROT_READ | PROT_EXEC)
#define PROT_RWX (PROT_READ | PROT_WRITE | PROT_EXEC)

static uintptr_t writable_pages[MAX_WRITABLE_PAGES];
static size_t writable_count;

void kp_protect_text(void)
{
	for (; writable_count; writable_count--)
		kp_syscall(mprotect, writable_pages[writable_count - 1], kp_runtime.page_size,
			   PROT_RX);
}

/* Skips a page that the program has made writable, so that its protection is preserved. */
static int unprotect_page(uintptr_t address)
{
	const uintptr_t page = address - address % kp_runtime.page_size;

	if (kp_is_writable((const void *)page))
		return 0;
	writable_pages[writable_count++] = page;
	const int error = (int)kp_syscall(mprotect, page, kp_runtime.page_size, PROT_RWX);
	if (error)
		writable_count--;
	return error;
}

int kp_unprotect_text(uintptr_t start, size_t size)
{
	const uintptr_t last = start + size - 1;

	if (writable_count + 2 > MAX_WRITABLE_PAGES)
		kp_protect_text();
	const int error = unprotect_page(start);
	return error || start / kp_runtime.page_size == last / kp_runtime.page_size
		       ? error
		       : unprotect_page(last);
}

static bool matches_text(uintptr_t self, const struct kp_instruction *code)
{
	return memcmp((const void *)(self - code->size), code->bytes, code->size) == 0;
}

int kp_patch_text(uintptr_t self, const struct kp_instruction *old,
		  const struct kp_instruction *new)
{
	const uintptr_t start = self - old->size;

	if (!kp_is_readable(start))
		return -EFAULT;
	if (!matches_text(self, old))
		return matches_text(self, new) ? 0 : -EBUSY;
	const int error = kp_unprotect_text(start, old->size);
	if (error)
		return error;
	return kp_replace_instruction(self, old, new) ? 0 : -EBUSY;
}

bool kp_filters_allow_patching(void)
{
	const long page = (long)kp_runtime.page_size;

	return kp_filters_allow(SYS_mprotect, (const long[6]){ page, page, PROT_RWX }) &&
	       kp_filters_allow(SYS_mprotect, (const long[6]){ page, page, PROT_RX }) &&
	       kp_filters_allow(SYS_futex, (const long[6]){ page, FUTEX_WAKE_OP_PRIVATE }) &&
	       kp_filters_allow(SYS_rt_sigprocmask, (const long[6]){ -1, page, 0, 8 });
}
