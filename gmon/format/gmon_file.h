/* The records of gmon.out, at addresses that the caller chooses. */
#pragma once

#include "gmon/model/profile.h"
#include "lib/base/buffer.h"

/* All zeros is an empty file. */
struct kp_gmon_file {
	struct kp_table bins;
	struct kp_table arcs;
	const struct kp_object_identity *executable; /* whose addresses these are, or nullptr */
	uint32_t pointer_size;                       /* 4, or else 8 */
	bool has_sampled_arcs;
	bool out_of_memory;
};

/* Bins are two bytes wide: an odd address shares its bin with the byte before it. */
void kp_gmon_file_add_weight(struct kp_gmon_file *file, uint64_t address, uint64_t weight);
void kp_gmon_file_add_calls(struct kp_gmon_file *file, uint64_t from, uint64_t self,
			    uint64_t calls);

/* `metric` gives the dimension; nullptr is CPU time. Modifies the file's counters. */
int kp_gmon_file_encode(struct kp_gmon_file *file, const struct kp_metric *metric,
			struct kp_buffer *out, const char **error_message);

void kp_gmon_file_release(struct kp_gmon_file *file);

/* Maps a profile's locations to addresses in the file. */
struct kp_gmon_mapping {
	/* By location: the address of its histogram bin, and its address as a caller. */
	const uint64_t *weight_address;
	const uint64_t *caller_address;
	/* The start of its function, or 0 to leave out the calls to it. */
	const uint64_t *callee_address;
	/* Which processes to include, or nullptr for all. */
	const bool *includes_process;
	/* Which of the profile's arcs to leave out, or nullptr for none. */
	const bool *skips_arc;
	bool omits_sampled_arcs;
};

/*
 * Adds one metric's bins (KP_NONE: none) and the counted calls. Functions of objects that are not
 * KP_OBJECT_INSTRUMENTED get sampled arcs instead: one call for each sample that has the arc on its
 * stack.
 */
void kp_gmon_file_add_profile(struct kp_gmon_file *file, const struct kp_profile *profile,
			      kp_id metric, const struct kp_gmon_mapping *mapping);
