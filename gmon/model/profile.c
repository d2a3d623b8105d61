#include "gmon/model/profile.h"

#include <string.h>

#include "gmon/model/schema.h"
#include "lib/base/string_builder.h"

static const char *const pseudo_object_names[KP_PSEUDO_OBJECTS] = {
	[KP_ID_UNKNOWN] = "[unknown]",
	[KP_ID_PROFILER] = "[profiler]",
	[KP_ID_UNSAMPLED] = "[unsampled]",
};

/* Copies the row first, since it may lie in the table that is about to grow. */
static kp_id add_row_copy(struct kp_profile *profile, enum kp_table_id table, const void *row)
{
	union kp_any_row copy;

	memcpy(&copy, row, kp_schemas[table].layout.size);
	kp_intern_row_strings(profile, table, &copy);
	return kp_add_row(profile, table, &copy);
}

void kp_profile_init(struct kp_profile *profile)
{
	*profile = (struct kp_profile){ 0 };
	for (kp_id id = 0; id < KP_PSEUDO_OBJECTS; id++) {
		const struct kp_object object = { .key = pseudo_object_names[id],
						  .path = pseudo_object_names[id],
						  .identity.kind = KP_OBJECT_LIBRARY };

		kp_profile_add_location(profile, add_row_copy(profile, KP_OBJECTS, &object), 0);
	}
}

void kp_profile_release(struct kp_profile *profile)
{
	for (enum kp_table_id table = 0; table < KP_TABLES; table++)
		kp_table_release(kp_get_table(profile, table), kp_schemas[table].layout);
	kp_string_set_release(&profile->strings);
	*profile = (struct kp_profile){ 0 };
}

const char *kp_profile_string(struct kp_profile *profile, const char *text)
{
	const kp_id id =
		kp_string_set_add(&profile->strings, text ? text : "", text ? strlen(text) : 0);

	if (id != KP_NONE)
		return profile->strings.index.at[id].text;
	profile->out_of_memory = true;
	return "";
}

/* Saved files hold these keys, so this algorithm is part of their format. */
static void make_key(struct kp_string_builder key, const struct kp_object_identity *identity,
		     const char *path)
{
	uint64_t words[] = { identity->file_size, identity->file_mtime_ns, 0xcbf29ce484222325ULL };

	for (size_t i = 0; i < identity->build_id_size; i++)
		kp_string_append_number(&key, identity->build_id[i], 16, 2, '0');
	if (identity->build_id_size)
		return;
	for (; *path; path++) /* FNV-1a */
		words[2] = (words[2] ^ (uint8_t)*path) * 0x100000001b3ULL;
	kp_string_append(&key, "-");
	for (size_t i = 0; i < KP_COUNT_OF(words); i++)
		kp_string_append_number(&key, __builtin_bswap64(words[i]), 16, 16, '0');
}

kp_id kp_profile_add_object(struct kp_profile *profile, const struct kp_object_identity *identity,
			    const char *path)
{
	char key[2 * KP_BUILD_ID_MAX_BYTES + 1];
	struct kp_object object = { .key = key, .path = path ? path : "", .identity = *identity };

	object.identity.build_id_size = KP_MIN(identity->build_id_size, KP_BUILD_ID_MAX_BYTES);
	make_key(kp_string_builder_init(key, sizeof key), &object.identity, object.path);
	return add_row_copy(profile, KP_OBJECTS, &object);
}

kp_id kp_profile_add_function(struct kp_profile *profile, const struct kp_function *function)
{
	return add_row_copy(profile, KP_FUNCTIONS, function);
}

kp_id kp_profile_add_line(struct kp_profile *profile, const struct kp_line *line)
{
	return add_row_copy(profile, KP_LINES, line);
}

kp_id kp_profile_add_location(struct kp_profile *profile, kp_id object, uint64_t address)
{
	const struct kp_profile_location location = { .address = object < KP_PSEUDO_OBJECTS
									 ? 0
									 : address,
						      .object = object,
						      .function = KP_NONE,
						      .line = KP_NONE };

	return kp_intern_row(profile, KP_LOCATIONS, &location);
}

kp_id kp_profile_add_metric(struct kp_profile *profile, const char *name, enum kp_unit unit)
{
	return add_row_copy(profile, KP_METRICS, &(struct kp_metric){ name, unit });
}

kp_id kp_profile_add_process(struct kp_profile *profile, const struct kp_process *process)
{
	return add_row_copy(profile, KP_PROCESSES, process);
}

kp_id kp_profile_add_thread(struct kp_profile *profile, kp_id process, uint64_t tid,
			    const char *name)
{
	return add_row_copy(profile, KP_THREADS,
			    &(struct kp_thread){ tid, tid ? "" : name, process, name });
}

kp_id kp_profile_add_bin(struct kp_profile *profile, const struct kp_bin *bin)
{
	return kp_add_row(profile, KP_BINS, bin);
}

kp_id kp_profile_add_arc(struct kp_profile *profile, const struct kp_arc *arc)
{
	return kp_add_row(profile, KP_ARCS, arc);
}

kp_id kp_profile_add_frame(struct kp_profile *profile, kp_id caller, kp_id location)
{
	return kp_intern_row(profile, KP_FRAMES, &(struct kp_frame){ location, caller });
}

kp_id kp_profile_add_stack(struct kp_profile *profile, const struct kp_stack *stack)
{
	return kp_add_row(profile, KP_STACKS, stack);
}

kp_id kp_profile_add_cpu(struct kp_profile *profile, const struct kp_cpu *cpu)
{
	return kp_add_row(profile, KP_CPUS, cpu);
}

kp_id kp_profile_add_traced_call(struct kp_profile *profile, const struct kp_traced_call *call)
{
	return kp_intern_row(profile, KP_TRACE, call);
}

void kp_profile_add_stackless_bin(struct kp_profile *profile, const struct kp_bin *bin)
{
	const struct kp_stack stack = {
		.metric = bin->metric,
		.thread = kp_profile_add_thread(profile, bin->process, 0, ""),
		.leaf = kp_profile_add_frame(profile, KP_NONE, bin->location),
		.weight = bin->weight,
	};

	kp_profile_add_stack(profile, &stack);
	kp_profile_add_bin(profile, bin);
}

static bool has_weight(const struct kp_profile *profile, kp_id metric)
{
	for (kp_id id = 0; id < profile->bins.count; id++)
		if (profile->bins.at[id].metric == metric)
			return true;
	return false;
}

kp_id kp_profile_get_main_metric(const struct kp_profile *profile)
{
	const kp_id last = profile->processes.count ? profile->processes.at[0].metric : KP_NONE;

	/* A program that is blocked has no tick at which to notice that wall time was requested. */
	for (kp_id id = 0; id < profile->processes.count; id++) {
		const struct kp_process *process = &profile->processes.at[id];

		if (process->writer == KP_WRITER_WALL && !process->finished &&
		    has_weight(profile, process->metric))
			return process->metric;
	}
	if (profile->bins.count == 0 || has_weight(profile, last))
		return last;
	return profile->bins.at[profile->bins.count - 1].metric;
}

static bool is_same_process(const struct kp_process *a, const struct kp_process *b)
{
	return a->pid != 0 && a->pid == b->pid && a->start_ticks == b->start_ticks;
}

/* Whether `a` is a better candidate than `b` for the program that the user ran. */
static bool is_better_main_process(const struct kp_process *a, const struct kp_process *b)
{
	if (!is_same_process(a, b))
		return a->is_descendant < b->is_descendant;
	if ((a->writer == KP_WRITER_WALL) != (b->writer == KP_WRITER_WALL))
		return b->writer == KP_WRITER_WALL;
	return a->exec_count > b->exec_count;
}

kp_id kp_profile_get_main_object(const struct kp_profile *profile)
{
	const struct kp_process *first = nullptr;

	for (kp_id id = 0; id < profile->processes.count; id++) {
		const struct kp_process *process = &profile->processes.at[id];

		if (process->executable != KP_ID_UNKNOWN &&
		    (!first || is_better_main_process(process, first)))
			first = process;
	}
	return first ? first->executable : KP_ID_UNKNOWN;
}

struct kp_weight kp_profile_get_total(const struct kp_profile *profile, kp_id metric)
{
	struct kp_weight total = { 0 };

	for (kp_id id = 0; id < profile->bins.count; id++) {
		const struct kp_bin *bin = &profile->bins.at[id];

		if (bin->metric == metric) {
			total.value += bin->weight.value;
			total.samples += bin->weight.samples;
		}
	}
	return total;
}

uint64_t kp_profile_get_statistic(const struct kp_profile *profile, enum kp_statistic statistic)
{
	uint64_t total = 0;

	for (kp_id id = 0; id < profile->cpus.count; id++)
		total += profile->cpus.at[id].statistics[statistic];
	return total;
}

bool kp_profile_has_kernel_addresses(const struct kp_profile *profile)
{
	for (kp_id id = 0; id < profile->processes.count; id++)
		if (profile->processes.at[id].writer == KP_WRITER_KERNEL)
			return true;
	for (kp_id id = 0; id < profile->objects.count; id++)
		if (kp_is_kernel_object(&profile->objects.at[id]))
			return true;
	return false;
}

bool kp_profile_is_private(const struct kp_profile *profile)
{
	return profile->trace.count > 0 || kp_profile_has_kernel_addresses(profile);
}
