/* Builds a view from command-line arguments. These functions exit on failure. */
#pragma once

#include "ctl/analysis/view.h"
#include "ctl/cli/command.h"
#include "ctl/symbols/symbols.h"

void kp_symbolize_profile(struct kp_profile *profile, enum kp_symbol_detail detail);

/* Returns the SOURCE operand, or nullptr. As in gprof, a gmon.out may follow its executable. */
const char *kp_get_source_operand(const struct kp_arguments *arguments);

/* Applies the options in kp_requested_read_options. */
struct kp_view *kp_view_open(const char *source, const struct kp_view_options *options);

/* Frees the view and its profile. */
void kp_view_close(struct kp_view *view);

/* Symbolizes a loaded profile and builds its view. */
struct kp_view *kp_view_from_profile(struct kp_profile *profile,
				     const struct kp_view_options *options);

/* Like kp_find_metric(), but exits if `name` is not in the profile. */
uint32_t kp_require_metric(const struct kp_profile *profile, const char *name);
