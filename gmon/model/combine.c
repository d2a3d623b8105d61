#include "gmon/model/combine.h"

#include <errno.h>

#include "gmon/model/schema.h"
#include "lib/base/allocator.h"

/* Copying rows from one profile to another, where their ids differ. */
struct transfer {
	struct kp_profile *to;
	const struct kp_profile *from;
	/* For each row: KP_NONE to leave it out; otherwise, once it is copied, its id in `to`. */
	kp_id *ids[KP_TABLES];
	size_t bytes;
	/* Inserts a row whose IDs and strings are those of `to`; nullptr means kp_add_row(). */
	kp_id (*insert)(struct kp_profile *to, enum kp_table_id table, union kp_any_row *row);
};

#define SELECTED 0U

static uint32_t count_rows(const struct transfer *transfer, enum kp_table_id table)
{
	return kp_get_table(transfer->from, table)->count;
}

/* All rows start as selected. */
static bool begin_transfer(struct transfer *transfer, struct kp_profile *to,
			   const struct kp_profile *from)
{
	*transfer = (struct transfer){ .to = to, .from = from };
	for (enum kp_table_id table = 0; table < KP_TABLES; table++)
		transfer->bytes += count_rows(transfer, table) * sizeof(kp_id);
	transfer->bytes += sizeof(kp_id);
	transfer->ids[0] = from->out_of_memory ? nullptr : kp_memory_allocate(transfer->bytes);
	if (!transfer->ids[0]) {
		to->out_of_memory = true;
		return false;
	}
	for (enum kp_table_id table = 1; table < KP_TABLES; table++)
		transfer->ids[table] = transfer->ids[table - 1] + count_rows(transfer, table - 1);
	to->omissions |= from->omissions;
	return true;
}

static int end_transfer(struct transfer *transfer)
{
	kp_memory_free(transfer->ids[0], transfer->bytes);
	return transfer->to->out_of_memory ? -ENOMEM : 0;
}

static void exclude_table(struct transfer *transfer, enum kp_table_id table)
{
	memset(transfer->ids[table], 0xff, count_rows(transfer, table) * sizeof(kp_id));
}

static kp_id copy_row(const struct transfer *transfer, enum kp_table_id table, kp_id id)
{
	const struct kp_schema *schema = &kp_schemas[table];
	union kp_any_row row;

	memcpy(&row, kp_get_row(transfer->from, table, id), schema->layout.size);
	for (size_t i = 0; i < schema->column_count; i++) {
		const struct kp_column *column = &schema->columns[i];
		const uint64_t value = kp_get_field(&row, column);

		if (kp_is_id(column) && value != KP_NONE)
			kp_set_field(&row, column, transfer->ids[column->table][value]);
	}
	kp_intern_row_strings(transfer->to, table, &row);
	return transfer->insert ? transfer->insert(transfer->to, table, &row)
				: kp_add_row(transfer->to, table, &row);
}

static void copy_selected_rows(struct transfer *transfer)
{
	for (enum kp_table_id table = 0; table < KP_TABLES; table++)
		for (kp_id id = 0; id < count_rows(transfer, table); id++)
			if (transfer->ids[table][id] == SELECTED)
				transfer->ids[table][id] = copy_row(transfer, table, id);
}

static void select_references(struct transfer *transfer, enum kp_table_id table, kp_id id)
{
	const struct kp_schema *schema = &kp_schemas[table];
	const void *row = kp_get_row(transfer->from, table, id);

	for (size_t i = 0; i < schema->column_count; i++) {
		const struct kp_column *column = &schema->columns[i];

		if (kp_is_id(column) && kp_get_field(row, column) != KP_NONE)
			transfer->ids[column->table][kp_get_field(row, column)] = SELECTED;
	}
}

/* Keeps only those lines, locations and frames that other selected rows reference. */
static void prune_unreferenced(struct transfer *transfer)
{
	exclude_table(transfer, KP_LINES);
	exclude_table(transfer, KP_LOCATIONS);
	exclude_table(transfer, KP_FRAMES);
	for (enum kp_table_id table = KP_TABLES; table-- > 0;)
		for (kp_id id = count_rows(transfer, table); id-- > 0;)
			if (transfer->ids[table][id] == SELECTED)
				select_references(transfer, table, id);
}

int kp_profile_add(struct kp_profile *sum, const struct kp_profile *addend)
{
	struct transfer transfer;

	if (!begin_transfer(&transfer, sum, addend))
		return -ENOMEM;
	copy_selected_rows(&transfer);
	return end_transfer(&transfer);
}

static kp_id insert_collapsed(struct kp_profile *to, enum kp_table_id table, union kp_any_row *row)
{
	if (table == KP_PROCESSES) {
		row->process.pid = row->process.parent_pid = row->process.crashed_tid = 0;
		row->process.start_ticks = row->process.started_realtime_ns = 0;
		row->process.exec_count = 0;
	} else if (table == KP_THREADS) {
		row->thread.tid = 0;
		row->thread.group = row->thread.name;
	}
	return kp_add_row(to, table, row);
}

/* Collapsing loses the order of execs, so launchers such as nice are demoted to descendants. */
static void keep_main_program(const struct transfer *transfer, kp_id first_new_process)
{
	const kp_id program = transfer->ids[KP_OBJECTS][kp_profile_get_main_object(transfer->from)];
	struct kp_profile *sum = transfer->to;

	for (kp_id id = first_new_process; id < sum->processes.count; id++)
		if (sum->processes.at[id].executable != program)
			sum->processes.at[id].is_descendant = true;
}

int kp_profile_add_collapsed(struct kp_profile *sum, const struct kp_profile *addend)
{
	const kp_id first_new_process = sum->processes.count;
	struct transfer transfer;

	if (!begin_transfer(&transfer, sum, addend))
		return -ENOMEM;
	transfer.insert = insert_collapsed;
	exclude_table(&transfer, KP_TRACE);
	if (addend->trace.count > 0)
		prune_unreferenced(&transfer);
	copy_selected_rows(&transfer);
	keep_main_program(&transfer, first_new_process);
	return end_transfer(&transfer);
}

static bool matches_filter(int64_t filter, uint64_t value)
{
	return filter == KP_ANY || (uint64_t)filter == value;
}

static bool selects_threads(const struct kp_selection *selection)
{
	return selection->tid != KP_ANY || selection->thread_name;
}

static bool is_selected(const struct kp_selection *selection, enum kp_table_id table,
			const union kp_any_row *row)
{
	const bool all_threads = !selects_threads(selection);
	const bool all_cpus = selection->cpu == KP_ANY;

	switch (table) {
	case KP_PROCESSES:
		return matches_filter(selection->pid, row->process.pid);
	case KP_THREADS:
		return all_cpus && matches_filter(selection->tid, row->thread.tid) &&
		       (!selection->thread_name ||
			strcmp(selection->thread_name, row->thread.name) == 0);
	case KP_BINS:
		return all_threads && matches_filter(selection->cpu, row->bin.cpu);
	case KP_CPUS:
		/* A thread keeps its process's losses. */
		return matches_filter(selection->cpu, row->cpu.cpu);
	case KP_ARCS:
		return all_threads && all_cpus;
	default:
		return true;
	}
}

static bool references_excluded_row(const struct transfer *transfer, enum kp_table_id table,
				    const void *row)
{
	const struct kp_schema *schema = &kp_schemas[table];

	for (size_t i = 0; i < schema->column_count; i++) {
		const struct kp_column *column = &schema->columns[i];

		if (column->type == KP_COLUMN_ID &&
		    transfer->ids[column->table][kp_get_field(row, column)] == KP_NONE)
			return true;
	}
	return false;
}

static kp_id insert_for_cpu(struct kp_profile *to, enum kp_table_id table, union kp_any_row *row)
{
	if (table != KP_BINS)
		return kp_add_row(to, table, row);
	kp_profile_add_stackless_bin(to, &row->bin);
	return KP_NONE;
}

static kp_id insert_for_thread(struct kp_profile *to, enum kp_table_id table, union kp_any_row *row)
{
	if (table == KP_STACKS && !to->out_of_memory) {
		const struct kp_bin bin = { .metric = row->stack.metric,
					    .process = to->threads.at[row->stack.thread].process,
					    .location = to->frames.at[row->stack.leaf].location,
					    .cpu = KP_NO_CPU,
					    .weight = row->stack.weight };

		kp_profile_add_bin(to, &bin);
	}
	return kp_add_row(to, table, row);
}

int kp_profile_select(struct kp_profile *subset, const struct kp_profile *source,
		      const struct kp_selection *selection)
{
	struct transfer transfer;

	if (selection->cpu != KP_ANY && selects_threads(selection))
		return -EINVAL;
	if (!begin_transfer(&transfer, subset, source))
		return -ENOMEM;
	if (selection->cpu != KP_ANY) {
		transfer.insert = insert_for_cpu;
		subset->omissions |= KP_OMITS_CALLS | KP_OMITS_STACKS;
	} else if (selects_threads(selection)) {
		transfer.insert = insert_for_thread;
		subset->omissions |= KP_OMITS_CALLS | KP_OMITS_CPUS;
	}
	for (enum kp_table_id table = KP_PROCESSES; table < KP_TABLES; table++) {
		for (kp_id id = 0; id < count_rows(&transfer, table); id++) {
			union kp_any_row row;

			memcpy(&row, kp_get_row(source, table, id), kp_schemas[table].layout.size);
			if (!is_selected(selection, table, &row) ||
			    references_excluded_row(&transfer, table, &row))
				transfer.ids[table][id] = KP_NONE;
		}
	}
	prune_unreferenced(&transfer);
	copy_selected_rows(&transfer);
	return end_transfer(&transfer);
}
