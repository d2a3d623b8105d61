/* The options of commands that read a SOURCE, and wrappers of ctl/target/ that exit on failure. */
#pragma once

#include "ctl/cli/command.h"
#include "ctl/target/source.h"

/* --for, --thread, --pid and --exe; --cpu; and their values. */
extern const struct kp_option kp_source_options[];
extern const struct kp_option kp_cpu_option[];
extern struct kp_read_options kp_requested_read_options;

struct kp_target *kp_require_target(const char *text, enum kp_target_requirement need);
struct kp_profile_source kp_require_source(const char *text);
struct kp_profile *kp_require_profile(struct kp_profile_source source);
