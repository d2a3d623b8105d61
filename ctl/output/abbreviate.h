/* Abbreviation of symbol names for narrow columns. */
#pragma once

#include <stddef.h>

/*
 * Shortens an escaped name in place to `max_width` >= 4 columns. Removes template arguments, then
 * parameters, then clone suffixes, and finally the leading scopes or the middle.
 */
void kp_abbreviate_name(char *name, size_t max_width);
