/* Function and thread names for exports. Every label is escaped, single-line UTF-8. */
#pragma once

#include "ctl/analysis/view.h"

/*
 * Returns a nullptr-terminated array indexed by function. Most readers merge functions by name, so
 * duplicates are disambiguated: "main [make]" and "main [cc1]", or "init" and "init #2".
 */
char **kp_create_function_labels(const struct kp_view *view);
void kp_free_labels(char **labels);

/* "worker (4711)", prefixed with the process name if there are several. The caller frees it. */
char *kp_format_thread_label(const struct kp_view *view, uint32_t thread);
