/* How a profile was sampled: its source, its achieved rate, and why time has no location. */
#pragma once

#include "gmon/model/profile.h"

struct kp_sampling_summary {
	const struct kp_process *main_process; /* the sampled one with most CPU time, or nullptr */
	uint32_t rate;                         /* in Hz, or 0 if it has none */
	bool rate_is_average;                  /* it differs from the nominal rate */
	/* Each of these is a static string, or nullptr if it does not apply. */
	const char *unsampled_cause;     /* sentences, if much time is [unsampled] */
	const char *system_cause;        /* likewise for [system] */
	const char *sample_count_advice; /* a phrase: how to get more samples */
};

struct kp_sampling_summary kp_summarize_sampling(const struct kp_profile *profile, kp_id metric);
