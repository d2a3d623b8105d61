/* Source positions from DWARF. */
#pragma once

#include "ctl/symbols/libbfd.h"
#include "gmon/model/profile.h"

/* Whether libbfd can read the file's DWARF without blocking on a special file. */
bool kp_dwarf_is_readable(bfd *file);

/* The uncompressed size of .debug_info, an estimate of the cost of reading it. */
uint64_t kp_get_dwarf_size(bfd *file);

/* Adds the address's line and those that it was inlined into. Returns the first, or KP_NONE. */
kp_id kp_add_lines_at(struct kp_profile *profile, bfd *file, uint64_t address);
