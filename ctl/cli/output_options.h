/* The output options that several commands share. Commands pass the values on to the renderers. */
#pragma once

#include "ctl/cli/command.h"
#include "ctl/report/filter.h"

/* --json */
extern const struct kp_option kp_json_option[];
extern bool kp_json_requested;

/* --filter, --top and --all */
extern const struct kp_option kp_filter_options[];
extern struct kp_filter kp_requested_filter;
