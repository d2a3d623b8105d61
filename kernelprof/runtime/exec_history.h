/*
 * Exec history and ancestry. Both are read from other segments, because an environment variable
 * would be visible to the program, and lost whenever it clears a child's environment.
 */
#pragma once

#include "kernelprof/runtime/process.h"

/* After exec: sets is_descendant and the CPU clock baselines in the segment. */
void kp_load_exec_history(struct kp_process_state *process);

/* Opens another segment of this process and reads its header. Returns the fd, or < 0. */
int kp_open_sibling_segment(const struct kp_process_state *process, uint32_t exec_count,
			    char path[KP_PATH_BYTES], struct kp_segment *header);
