#include "gmon/snapshot/generations.h"

#include <errno.h>
#include <string.h>

#define ENTRY_LAYOUT KP_ROW_LAYOUT(struct kp_copied_entry, weight)
#define NODE_LAYOUT KP_ROW_LAYOUT(struct kp_copied_node, frame)
#define MAX_ATTEMPTS 8

/* One generation, whose entries and nodes are appended to those of `window`. */
struct copy {
	struct kp_generation_window *window;
	struct kp_generation_record *record;
	uint32_t capacity;
	kp_id first_entry;
	kp_id first_node;
	uint64_t number;
	uint64_t evicted[KP_GENERATION_TOTALS];
};

static void copy_entries(struct copy *copy)
{
	const uint32_t entry_count = copy->record->entry_count;

	for (uint32_t i = 0; i < KP_MIN(entry_count, copy->capacity); i++) {
		const struct kp_generation_entry *entry = &copy->record->entries[i];
		/* The key is valid only if the weight, read before it, is not zero. */
		const struct kp_weight weight = { entry->weight.value.value,
						  entry->weight.samples.value };

		copy->window->entries.at[copy->window->entries.count++] =
			(struct kp_copied_entry){ entry->key, weight };
	}
}

/* A node that is still being written may hold anything, so an invalid one gets a depth of 0. */
static void copy_nodes(struct copy *copy)
{
	const struct kp_generation_node *nodes =
		kp_get_generation_nodes(copy->record, copy->capacity);
	const uint32_t node_count = copy->record->node_count;
	struct kp_generation_window *window = copy->window;

	for (uint32_t i = 0; i < KP_MIN(node_count, copy->capacity * KP_NODES_PER_ENTRY); i++) {
		const uint64_t parent = KP_READ_ONCE(nodes[i].parent);
		struct kp_copied_node node = { .word = nodes[i].word,
					       .parent = KP_NONE,
					       .depth = parent == 0,
					       .frame = KP_NONE };

		node.max_object = kp_location_object(node.word);
		if (parent > 0 && parent <= i) {
			node.parent = copy->first_node + (kp_id)parent - 1;

			const uint32_t depth = window->nodes.at[node.parent].depth;

			node.depth = depth > 0 && depth < KP_MAX_STACK_DEPTH ? depth + 1 : 0;
			node.max_object =
				KP_MAX(node.max_object, window->nodes.at[node.parent].max_object);
		}
		window->nodes.at[window->nodes.count++] = node;
	}
}

/* After MAX_ATTEMPTS, or while it is being recycled, all that was written counts as evicted. */
static void copy_generation(struct copy *copy)
{
	for (int attempt = 1;; attempt++) {
		copy->window->entries.count = copy->first_entry;
		copy->window->nodes.count = copy->first_node;
		copy->number = copy->record->number | (attempt == MAX_ATTEMPTS);

		const bool is_recycling = copy->number % 2;

		for (size_t i = 0; i < KP_GENERATION_TOTALS; i++)
			copy->evicted[i] = is_recycling ? copy->record->written[i]
							: copy->record->evicted[i].value;
		if (!is_recycling) {
			copy_entries(copy);
			copy_nodes(copy);
		}
		atomic_thread_fence(memory_order_acquire);
		if (attempt == MAX_ATTEMPTS || copy->record->number == copy->number)
			return;
	}
}

static void add_to_totals(uint64_t *totals, const struct kp_copied_entry *entry, bool is_time)
{
	const bool includes_bin = entry->key.flags & KP_ENTRY_INCLUDES_BIN;

	totals[includes_bin ? KP_TOTAL_BIN_SAMPLES : KP_TOTAL_STACK_SAMPLES] +=
		entry->weight.samples;
	if (includes_bin && is_time)
		totals[KP_TOTAL_BIN_NS] += entry->weight.value;
}

static uint64_t subtract_baseline(struct kp_baseline_access *baselines, struct kp_counter *counter,
				  uint64_t value, bool has_baseline)
{
	const uint64_t baseline = has_baseline ? kp_get_baseline(baselines, counter->baseline) : 0;

	kp_set_next_baseline(baselines, counter->baseline, value);
	return value - KP_MIN(value, baseline);
}

/* Converts a node ID to the index of its copy. Returns false if the node is invalid. */
static bool resolve_node(const struct copy *copy, uint32_t *node)
{
	if (*node == 0 || *node > copy->window->nodes.count - copy->first_node)
		return false;
	*node += copy->first_node - 1;
	return copy->window->nodes.at[*node].depth > 0;
}

static bool resolve_key(const struct copy *copy, struct kp_generation_key *key)
{
	return resolve_node(copy, &key->leaf) && key->activity <= KP_ACTIVITY_OFF_CPU &&
	       (!(key->flags & KP_ENTRY_THREAD_IS_NODE) ||
		(resolve_node(copy, &key->thread) &&
		 copy->window->nodes.at[key->thread].depth == KP_NODES_PER_THREAD));
}

static bool exceeds_view(const struct copy *copy, const struct kp_generation_key *key,
			 size_t view_size)
{
	uint32_t leaf = key->leaf;

	return key->metric >= view_size ||
	       (!(key->flags & KP_ENTRY_THREAD_IS_NODE) && key->thread >= view_size) ||
	       (resolve_node(copy, &leaf) && copy->window->nodes.at[leaf].max_object >= view_size);
}

/* Keeps the entries that counted something in the window. Returns false if one is corrupt. */
static bool subtract_baselines(struct copy *copy, struct kp_baseline_access *baselines)
{
	struct kp_generation_window *window = copy->window;
	struct kp_generation_record *record = copy->record;
	const uint32_t entry_count = window->entries.count - copy->first_entry;
	const bool is_same = kp_get_baseline(baselines, record->baseline_number) == copy->number;
	const uint64_t baseline_count =
		is_same ? kp_get_baseline(baselines, record->baseline_entry_count) : 0;
	uint64_t totals[KP_GENERATION_TOTALS];

	memcpy(totals, copy->evicted, sizeof totals);
	window->entries.count = copy->first_entry;
	for (uint32_t i = 0; i < entry_count; i++) {
		struct kp_copied_entry entry = window->entries.at[copy->first_entry + i];
		struct kp_weight_counters *counters = &record->entries[i].weight;
		const struct kp_metric_record *metric =
			kp_get_record(baselines->view, entry.key.metric, KP_RECORD_METRIC);

		/* An entry that refers to records beyond the view belongs to the next window. */
		if (exceeds_view(copy, &entry.key, baselines->view.size))
			entry.weight = (struct kp_weight){ 0 };
		add_to_totals(totals, &entry, metric && metric->unit == KP_UNIT_NANOSECONDS);
		entry.weight.value = subtract_baseline(baselines, &counters->value,
						       entry.weight.value, i < baseline_count);
		entry.weight.samples = subtract_baseline(baselines, &counters->samples,
							 entry.weight.samples, i < baseline_count);
		if (entry.weight.value == 0 && entry.weight.samples == 0)
			continue;
		if (!resolve_key(copy, &entry.key))
			return false;
		window->entries.at[window->entries.count++] = entry;
	}
	for (size_t i = 0; i < KP_GENERATION_TOTALS; i++) {
		const uint64_t baseline = kp_get_baseline(baselines, record->evicted[i].baseline);

		if (!is_same)
			window->evicted[i] += copy->evicted[i] - KP_MIN(copy->evicted[i], baseline);
		kp_set_next_baseline(baselines, record->evicted[i].baseline, totals[i]);
	}
	window->may_have_evicted |= !is_same;
	kp_set_next_baseline(baselines, record->baseline_number, copy->number);
	kp_set_next_baseline(baselines, record->baseline_entry_count, entry_count);
	return true;
}

int kp_read_generation(struct kp_generation_window *window, struct kp_baseline_access *baselines,
		       const struct kp_record_iterator *iterator)
{
	struct copy copy = { .window = window,
			     .record = iterator->record,
			     .capacity = kp_get_generation_capacity(iterator->size),
			     .first_entry = window->entries.count,
			     .first_node = window->nodes.count };

	if (!kp_table_reserve(&window->entries.rows, ENTRY_LAYOUT,
			      copy.first_entry + copy.capacity) ||
	    !kp_table_reserve(&window->nodes.rows, NODE_LAYOUT,
			      copy.first_node + copy.capacity * KP_NODES_PER_ENTRY))
		return -ENOMEM;
	copy_generation(&copy);
	if (!subtract_baselines(&copy, baselines))
		return -EBADMSG;
	if (window->entries.count == copy.first_entry)
		window->nodes.count = copy.first_node;
	return 0;
}

/* Imports the missing frames outermost first, without recursion or a buffer. */
static kp_id import_frame(struct kp_importer *importer, struct kp_copied_node *nodes, kp_id leaf)
{
	kp_id child = KP_NONE, id = leaf;

	/* On the way to the root, `frame` temporarily links each node to its child. */
	for (; id != KP_NONE && nodes[id].frame == KP_NONE; child = id, id = nodes[id].parent)
		nodes[id].frame = child;

	kp_id frame = id == KP_NONE ? KP_NONE : nodes[id].frame;

	for (id = child; id != KP_NONE; id = child) {
		child = nodes[id].frame;
		frame = nodes[id].frame = kp_profile_add_frame(
			importer->profile, frame, kp_import_location(importer, nodes[id].word));
	}
	return frame;
}

static kp_id import_thread(struct kp_importer *importer, const struct kp_copied_node *nodes,
			   const struct kp_generation_key *key)
{
	uint64_t words[KP_NODES_PER_THREAD];
	kp_id id = key->thread;

	if (!(key->flags & KP_ENTRY_THREAD_IS_NODE))
		return kp_import_thread(importer, key->thread);
	for (size_t i = 0; i < KP_NODES_PER_THREAD; i++, id = nodes[id].parent)
		words[i] = nodes[id].word;
	return kp_profile_add_thread(
		importer->profile, importer->process, words[0],
		kp_import_name(importer, (const char *)&words[1], KP_THREAD_NAME_BYTES));
}

static void import_entry(struct kp_importer *importer, struct kp_copied_node *nodes,
			 const struct kp_copied_entry *entry, bool includes_stack)
{
	const struct kp_generation_key *key = &entry->key;
	const kp_id metric = kp_import_metric(importer, key->metric);

	if (key->flags & KP_ENTRY_INCLUDES_BIN) {
		const kp_id location = kp_import_location(importer, nodes[key->leaf].word);

		kp_profile_add_bin(importer->profile,
				   &(struct kp_bin){ metric, importer->process, location, key->cpu,
						     key->activity, entry->weight });
	}
	if (includes_stack) {
		const kp_id thread = import_thread(importer, nodes, key);
		const kp_id leaf = import_frame(importer, nodes, key->leaf);

		kp_profile_add_stack(importer->profile,
				     &(struct kp_stack){ metric, thread, leaf, entry->weight });
	}
}

void kp_import_generations(struct kp_importer *importer, const struct kp_generation_window *window,
			   bool includes_stacks)
{
	for (kp_id id = 0; id < window->entries.count && kp_importer_is_valid(importer); id++)
		import_entry(importer, window->nodes.at, &window->entries.at[id], includes_stacks);
}

void kp_generation_window_release(struct kp_generation_window *window)
{
	kp_table_release(&window->entries.rows, ENTRY_LAYOUT);
	kp_table_release(&window->nodes.rows, NODE_LAYOUT);
}
