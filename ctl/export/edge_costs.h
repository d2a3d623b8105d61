/*
 * The callgrind format has no inclusive cost per function: readers sum the costs of the incoming
 * calls. This computes edge costs whose sum equals the function's total in the view.
 */
#pragma once

#include "ctl/analysis/view.h"

/*
 * Returns an array indexed by edge, which the caller frees. A stack is attributed to the edge by
 * which it first enters a function, so recursion counts once. Weight without a recorded caller is
 * distributed over the callers in proportion to their call counts.
 */
uint64_t *kp_compute_edge_costs(const struct kp_view *view);
