/* Text and JSON rendering of a diff. */
#pragma once

#include "ctl/analysis/diff.h"
#include "ctl/output/json.h"
#include "ctl/report/filter.h"

void kp_report_print_diff(const struct kp_diff *diff, const struct kp_filter *filter, FILE *out);

/* Writes members of the currently open object. */
void kp_json_put_diff(struct kp_json_writer *json, const struct kp_diff *diff,
		      const struct kp_filter *filter);
