/*
 * In DWARF 5 each sequence of a line table starts in file 1, but libbfd 2.40 starts it in file 0.
 * Lines of the first header that has code are then reported as lines of the file that included it.
 * gcc never uses file 0, so libbfd is given a table in which that entry repeats file 1.
 */
#pragma once

#include "ctl/symbols/libbfd.h"
#include "include/annotations.h"

void kp_fix_line_table(bfd *file);

/* Call after the last lookup, and before the file is closed. */
void kp_release_line_table(bfd *file);
