/* Identifies the build of an ELF file. */
#pragma once

#include "lib/elf/reader.h"

/* Sets all fields of `identity` except `kind` and `load_bias`. */
void kp_elf_identify(const struct kp_elf_reader *reader, struct kp_object_identity *identity);

/* Compares build IDs or, without one, file size and mtime. */
bool kp_is_same_build(const struct kp_object_identity *found,
		      const struct kp_object_identity *expected);

/* Stores the build ID if the notes hold one. */
void kp_parse_build_id(const void *notes, size_t size, uint64_t alignment,
		       struct kp_object_identity *identity);
