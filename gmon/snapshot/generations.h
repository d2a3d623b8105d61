/*
 * Reads a segment's generations. A writer may recycle one at any time, so all that a window needs
 * is copied first and imported later. Private to gmon/.
 */
#pragma once

#include "gmon/snapshot/baseline.h"
#include "gmon/snapshot/importer.h"

struct kp_copied_node {
	uint64_t word;
	kp_id parent;      /* an earlier node, or KP_NONE */
	uint32_t depth;    /* 1 for a root */
	kp_ref max_object; /* of this frame and its callers */
	kp_id frame;       /* KP_NONE until it is imported */
};

struct kp_copied_entry {
	struct kp_generation_key key; /* its node IDs are indexes of copied nodes */
	struct kp_weight weight;
};

/* What all generations counted in the window. All zeros is empty. */
struct kp_generation_window {
	KP_TABLE(struct kp_copied_entry) entries;
	KP_TABLE(struct kp_copied_node) nodes;
	uint64_t evicted[KP_GENERATION_TOTALS];
	bool may_have_evicted; /* also weight without samples, which `evicted` omits */
};

/* Adds the generation at `iterator` to `window`. Returns 0, -ENOMEM or -EBADMSG. */
int kp_read_generation(struct kp_generation_window *window, struct kp_baseline_access *baselines,
		       const struct kp_record_iterator *iterator);

void kp_import_generations(struct kp_importer *importer, const struct kp_generation_window *window,
			   bool includes_stacks);

void kp_generation_window_release(struct kp_generation_window *window);
