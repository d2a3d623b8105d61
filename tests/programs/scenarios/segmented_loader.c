/*
 * Interposes _dl_find_object to behave as recent glibc does for an ld.so with gaps between its
 * segments: dlfo_map_start and dlfo_map_end span only the PT_LOAD segment that contains the
 * address.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>

int _dl_find_object(void *address, struct dl_find_object *found)
{
	static __typeof__(_dl_find_object) *find_in_glibc;

	if (!find_in_glibc)
		find_in_glibc = dlsym(RTLD_NEXT, "_dl_find_object");
	if (find_in_glibc(address, found) != 0)
		return -1;

	const uintptr_t base = found->dlfo_link_map->l_addr;

	if (base != _r_debug.r_ldbase)
		return 0;

	const ElfW(Ehdr) *file = (const ElfW(Ehdr) *)base;
	const ElfW(Phdr) *segments = (const ElfW(Phdr) *)(base + file->e_phoff);

	for (int i = 0; i < file->e_phnum; i++) {
		const uintptr_t start = base + segments[i].p_vaddr;

		if (segments[i].p_type == PT_LOAD &&
		    (uintptr_t)address - start < segments[i].p_memsz) {
			found->dlfo_map_start = (void *)start;
			found->dlfo_map_end = (void *)(start + segments[i].p_memsz);
			return 0;
		}
	}
	return -1;
}
