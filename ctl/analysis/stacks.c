/* Builds the call tree from the sampled stacks, and computes inclusive weights and edges. */
#include "ctl/analysis/view_internal.h"

#include <stdlib.h>

#define NODE_LAYOUT KP_ROW_LAYOUT(struct kp_view_node, self)
#define STACK_LAYOUT KP_ROW_LAYOUT(struct kp_view_stack, weight)
#define EDGE_LAYOUT KP_ROW_LAYOUT(struct kp_view_edge, calls)

struct call_tree {
	KP_TABLE(struct kp_view_node) nodes;
	KP_TABLE(struct kp_view_stack) stacks;
};

static uint32_t intern_node(struct call_tree *tree, uint32_t parent, uint32_t function)
{
	const struct kp_view_node key = { .parent = parent, .function = function };
	const struct kp_view_node *node = kp_find_or_add_row(&tree->nodes.rows, NODE_LAYOUT, &key);

	return (uint32_t)(node - tree->nodes.at);
}

static void add_stack(struct call_tree *tree, uint32_t thread, uint32_t node,
		      struct kp_weight weight)
{
	const struct kp_view_stack key = { .thread = thread, .node = node };
	struct kp_view_stack *stack = kp_find_or_add_row(&tree->stacks.rows, STACK_LAYOUT, &key);

	kp_add_weight(&stack->weight, weight);
	kp_add_weight(&tree->nodes.at[node].self, weight);
}

/* Returns the node of each frame that is on a stack of this metric. The caller frees the array. */
static uint32_t *add_nodes(const struct kp_view *view, struct call_tree *tree)
{
	const struct kp_profile *profile = view->profile;
	uint32_t *node_by_frame = kp_alloc_index_map(profile->frames.count);

	KP_FOR_EACH_ROW (stack, view, stacks)
		for (kp_id id = stack->leaf; id != KP_NONE && node_by_frame[id] == KP_NONE;
		     id = profile->frames.at[id].caller)
			node_by_frame[id] = 0;
	for (kp_id id = 0; id < profile->frames.count; id++) {
		const struct kp_frame *frame = &profile->frames.at[id];
		const uint32_t parent =
			frame->caller == KP_NONE ? KP_NONE : node_by_frame[frame->caller];

		if (node_by_frame[id] != KP_NONE)
			node_by_frame[id] = intern_node(
				tree, parent, view->function_by_location[frame->location]);
	}
	return node_by_frame;
}

static void add_sampled_stacks(struct kp_view *view, struct call_tree *tree)
{
	uint32_t *thread_by_id = kp_view_add_threads(view);
	uint32_t *node_by_frame = add_nodes(view, tree);

	KP_FOR_EACH_ROW (stack, view, stacks)
		add_stack(tree, thread_by_id[stack->thread], node_by_frame[stack->leaf],
			  stack->weight);
	free(node_by_frame);
	free(thread_by_id);
}

/* Without recorded stacks, each process gets one thread, and each bin a stack of depth 1. */
static void add_flat_stacks(struct kp_view *view, struct call_tree *tree)
{
	view->thread_count = view->process_count;
	view->threads = kp_xcalloc(view->thread_count, sizeof(*view->threads));
	for (uint32_t i = 0; i < view->thread_count; i++)
		view->threads[i] = (struct kp_view_thread){ .name = view->processes[i].name,
							    .process = i,
							    .self = view->processes[i].self };
	KP_FOR_EACH_ROW (bin, view, bins)
		add_stack(tree, view->process_by_id[bin->process],
			  intern_node(tree, KP_NONE, view->function_by_location[bin->location]),
			  bin->weight);
}

static struct kp_view_edge *intern_edge(struct kp_table *edges, uint32_t caller, uint32_t callee)
{
	return kp_find_or_add_row(edges, EDGE_LAYOUT,
				  &(struct kp_view_edge){ .caller = caller, .callee = callee });
}

/*
 * Returns the nodes in preorder, for the caller to free, and stores each subtree's node count in
 * `size`. A subtree is then the index range [first, first + size).
 */
static uint32_t *list_in_preorder(const struct kp_view *view, uint32_t *size)
{
	uint32_t *order = kp_xcalloc(view->node_count, sizeof(*order));
	uint32_t *next_child_index = kp_xcalloc(view->node_count, sizeof(*next_child_index));
	uint32_t next_root = 0;

	for (size_t i = view->node_count; i-- > 0;) {
		size[i]++;
		if (view->nodes[i].parent != KP_NONE)
			size[view->nodes[i].parent] += size[i];
	}
	for (uint32_t i = 0; i < view->node_count; i++) {
		const uint32_t parent = view->nodes[i].parent;
		uint32_t *cursor = parent == KP_NONE ? &next_root : &next_child_index[parent];

		order[*cursor] = i;
		next_child_index[i] = *cursor + 1;
		*cursor += size[i];
	}
	free(next_child_index);
	return order;
}

/*
 * Adds the weight of a subtree unless it is nested in one already added to `sum`, so that recursion
 * counts once. Returns whether it was added.
 */
static bool add_if_outermost(struct kp_weight *sum, uint32_t *subtree_end, struct kp_weight weight,
			     uint32_t first, uint32_t size)
{
	if (first < *subtree_end)
		return false;
	kp_add_weight(sum, weight);
	*subtree_end = first + size;
	return true;
}

static void add_inclusive_weights(struct kp_view *view, struct kp_table *edges)
{
	uint32_t *size = kp_xcalloc(view->node_count, sizeof(*size));
	uint32_t *order = list_in_preorder(view, size);
	uint32_t *function_end = kp_xcalloc(view->function_count, sizeof(*function_end));
	uint32_t *edge_end = kp_xcalloc(view->node_count, sizeof(*edge_end));

	for (uint32_t index = 0; index < view->node_count; index++) {
		struct kp_view_node *node = &view->nodes[order[index]];

		node->preorder_index = index;
		node->is_outermost = add_if_outermost(&view->functions[node->function].total,
						      &function_end[node->function], node->total,
						      index, size[order[index]]);
		if (node->parent == KP_NONE)
			continue;

		struct kp_view_edge *edge =
			intern_edge(edges, view->nodes[node->parent].function, node->function);

		add_if_outermost(&edge->sampled, &edge_end[edge - (struct kp_view_edge *)edges->at],
				 node->total, index, size[order[index]]);
	}
	free(edge_end);
	free(function_end);
	free(order);
	free(size);
}

static void sum_subtrees(struct kp_view *view)
{
	for (size_t i = view->node_count; i-- > 0;) {
		struct kp_view_node *node = &view->nodes[i];

		kp_add_weight(&node->total, node->self);
		if (node->parent != KP_NONE)
			kp_add_weight(&view->nodes[node->parent].total, node->total);
	}
}

/* Appends one edge per arc. kp_view_sort_functions() merges duplicates, faster than hashing. */
static void add_edges(struct kp_view *view)
{
	const struct kp_profile *profile = view->profile;
	struct kp_table sampled = { 0 };

	add_inclusive_weights(view, &sampled);
	view->edges = kp_xcalloc((size_t)sampled.count + profile->arcs.count, sizeof(*view->edges));
	for (kp_id id = 0; id < sampled.count; id++)
		view->edges[view->edge_count++] = ((struct kp_view_edge *)sampled.at)[id];
	kp_table_release(&sampled, EDGE_LAYOUT);
	for (kp_id id = 0; id < profile->arcs.count; id++)
		view->edges[view->edge_count++] = (struct kp_view_edge){
			.caller = view->function_by_location[profile->arcs.at[id].caller],
			.callee = view->function_by_location[profile->arcs.at[id].callee],
			.calls = profile->arcs.at[id].calls,
		};
}

void kp_view_add_stacks(struct kp_view *view)
{
	struct call_tree tree = { 0 };

	if (view->has_stacks)
		add_sampled_stacks(view, &tree);
	else
		add_flat_stacks(view, &tree);
	view->nodes = kp_detach_rows(&tree.nodes.rows, NODE_LAYOUT, &view->node_count);
	view->stacks = kp_detach_rows(&tree.stacks.rows, STACK_LAYOUT, &view->stack_count);
	KP_SORT(view->stacks, view->stack_count, KP_ASCENDING(view->stacks, thread));
	sum_subtrees(view);
	add_edges(view);
	/* A live snapshot can contain a sample's bin but not yet its stack. */
	for (size_t i = 0; i < view->function_count; i++)
		if (view->functions[i].total.value < view->functions[i].self.value)
			view->functions[i].total = view->functions[i].self;
}

void kp_view_get_call_path(const struct kp_view *view, uint32_t node, struct kp_call_path *path)
{
	for (path->depth = 0; node != KP_NONE; node = view->nodes[node].parent) {
		if (path->depth == path->capacity) {
			path->capacity = 2 * path->capacity + 64;
			path->functions =
				kp_xrealloc(path->functions, path->capacity, sizeof(uint32_t));
		}
		path->functions[path->depth++] = view->nodes[node].function;
	}
}
