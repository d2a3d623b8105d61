#include "ctl/cli/source_options.h"

#include "ctl/cli/exit.h"
#include "ctl/target/resolve.h"

struct kp_read_options kp_requested_read_options = { .cpu = KP_NOT_SELECTED,
						     .pid = KP_NOT_SELECTED };

const struct kp_option kp_cpu_option[] = {
	{ "cpu", 0, "N", "only this CPU", kp_option_count, &kp_requested_read_options.cpu },
	{ 0 },
};

const struct kp_option kp_source_options[] = {
	{ "for", 0, "TIME", "read just the next TIME, such as 5s, switching on for it",
	  kp_option_duration, &kp_requested_read_options.window_ns },
	{ "thread", 0, "TID", "only this thread, or those of this name", kp_option_text,
	  &kp_requested_read_options.thread },
	{ "pid", 0, "PID", "only this process of a tree", kp_option_count,
	  &kp_requested_read_options.pid },
	{ "exe", 0, "FILE", "the program, for a gmon.out or if it has moved", kp_option_text,
	  &kp_requested_read_options.executable },
	{ 0 },
};

struct kp_target *kp_require_target(const char *text, enum kp_target_requirement need)
{
	struct kp_error error;
	struct kp_target *target = kp_target_open(text, need, &error);

	kp_require(target, &error);
	return target;
}

struct kp_profile_source kp_require_source(const char *text)
{
	struct kp_profile_source source;
	struct kp_error error;

	kp_require(kp_source_open(text, &kp_requested_read_options, &source, &error), &error);
	return source;
}

struct kp_profile *kp_require_profile(struct kp_profile_source source)
{
	struct kp_error error;
	struct kp_profile *profile = kp_source_read(source, &kp_requested_read_options, &error);

	kp_require(profile, &error);
	return profile;
}
