/* The definition of a Go program, for the runtime and for kgmonctl. */
#pragma once

#include <elf.h>
#include <stddef.h>

#include "include/annotations.h"

/* A read never crosses a multiple of this address, so it lies within one page. */
#define KP_GO_SCAN_BYTES 4096U

/* Returns `size` bytes of `segment` at link-time `address`, or nullptr if unreadable. */
typedef const void *kp_segment_read_function(const void *context, const Elf64_Phdr *segment,
					     uint64_t address, size_t size);

/*
 * Whether the object contains Go's runtime: a writable segment holds the build information header,
 * which Go has written since 1.13 in every link mode. Unlike the build ID note and the section
 * table, it cannot be omitted or stripped. Takes time linear in the size of the initialized data,
 * except that the caller's own executable is ruled out by its section headers if it has them.
 */
bool kp_elf_has_go_runtime(const Elf64_Phdr *segments, size_t segment_count,
			   kp_segment_read_function *read_segment, const void *context);
