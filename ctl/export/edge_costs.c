#include "ctl/export/edge_costs.h"

#include <stdlib.h>

#include "ctl/base/memory.h"

/* A function's weight without a recorded caller, to distribute over its incoming edges. */
struct unattributed {
	uint64_t weight;
	unsigned __int128 call_count;
};

static int compare_edges(const void *left, const void *right)
{
	const struct kp_view_edge *a = left, *b = right;

	if (a->caller != b->caller)
		return a->caller < b->caller ? -1 : 1;
	return (a->callee > b->callee) - (a->callee < b->callee);
}

static const struct kp_view_edge *find_incoming_edge(const struct kp_view *view,
						     const struct kp_view_node *node)
{
	if (node->parent == KP_NONE || view->edge_count == 0)
		return nullptr;

	const struct kp_view_edge key = { .caller = view->nodes[node->parent].function,
					  .callee = node->function };

	return bsearch(&key, view->edges, view->edge_count, sizeof(key), compare_edges);
}

static void attribute_stacks(const struct kp_view *view, uint64_t *costs,
			     struct unattributed *unattributed)
{
	for (size_t i = 0; i < view->node_count; i++) {
		const struct kp_view_node *node = &view->nodes[i];

		if (!node->is_outermost)
			continue;

		const struct kp_view_edge *edge = find_incoming_edge(view, node);

		if (edge)
			costs[edge - view->edges] += node->total.value;
		else
			unattributed[node->function].weight += node->total.value;
	}
}

static uint64_t get_call_count(const struct kp_view_edge *edge)
{
	return KP_MAX(edge->calls, 1);
}

static bool is_self_edge(const struct kp_view_edge *edge)
{
	return edge->caller == edge->callee;
}

static void distribute_unattributed(const struct kp_view *view, uint64_t *costs,
				    struct unattributed *unattributed, bool to_self_edges)
{
	for (size_t i = 0; i < view->edge_count; i++)
		if (is_self_edge(&view->edges[i]) == to_self_edges)
			unattributed[view->edges[i].callee].call_count +=
				get_call_count(&view->edges[i]);

	for (size_t i = 0; i < view->edge_count; i++) {
		const struct kp_view_edge *edge = &view->edges[i];
		struct unattributed *remaining = &unattributed[edge->callee];

		if (is_self_edge(edge) != to_self_edges || remaining->call_count == 0)
			continue;

		const uint64_t portion = (uint64_t)((unsigned __int128)remaining->weight *
						    get_call_count(edge) / remaining->call_count);

		costs[i] += portion;
		remaining->weight -= portion;
		remaining->call_count -= get_call_count(edge);
	}
}

uint64_t *kp_compute_edge_costs(const struct kp_view *view)
{
	uint64_t *costs = kp_xcalloc(view->edge_count, sizeof(*costs));
	struct unattributed *unattributed = kp_xcalloc(view->function_count, sizeof(*unattributed));

	attribute_stacks(view, costs, unattributed);
	distribute_unattributed(view, costs, unattributed, false);
	/* Weight remains only for a function whose only known caller is itself. */
	distribute_unattributed(view, costs, unattributed, true);
	free(unattributed);
	return costs;
}
