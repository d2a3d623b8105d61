/* Properties of a loaded ELF object, read from its headers in memory. */
#pragma once

#include <link.h>

#include "include/segment.h"
#include "lib/shm/segment_directory.h"
#include "lib/unwind/unwind.h"

struct kp_object_layout {
	struct kp_object_identity identity;
	struct kp_unwind_table unwind;
	uintptr_t map_start;
	uintptr_t map_end;
	const ElfW(Phdr) * headers;
	size_t header_count;
	const struct link_map *link_map;
	uint64_t fingerprint; /* differs for another object at the same address */
	bool has_runtime;     /* it is, or was linked with, a copy of libkernelprof */
};

/* Calls the dynamic linker, which may clobber vector registers. */
[[nodiscard]] bool kp_read_object_layout(uintptr_t address, struct kp_object_layout *layout);

/* Locates the executable and the vDSO, and reads the executable's layout. Call it first. */
[[nodiscard]] bool kp_read_executable_layout(struct kp_object_layout *layout);

/* Whether the object contains Go's runtime. Scans its initialized data. */
bool kp_is_go_object(const struct kp_object_layout *layout);

/* Whether the object imports an entry stub, as code that was compiled with -pg does. */
bool kp_imports_entry_stub(const struct kp_object_layout *layout);

/* Finds the object's absolute path and, if it has no build ID, its file size and mtime. */
void kp_identify_file(struct kp_object_layout *layout, char path[KP_PATH_BYTES]);

/* Builds an FDE index for a static executable, which lacks .eh_frame_hdr. */
void kp_index_unwind_tables(struct kp_object_layout *layout);

/* Points `layout->unwind` at the loaded segment that holds `address`. */
bool kp_locate_unwind_tables(struct kp_object_layout *layout, uintptr_t address);
