/*
 * The order of the tables and of their columns is the .kprof format: add to the end of either, and
 * never remove or reorder.
 */
#include "gmon/model/schema.h"

/* Each list defines ROW before it uses these. */
#define AT(field) .offset = offsetof(ROW, field), .size = sizeof(typeof(((ROW *)0)->field))
/* clang-format off */
#define NUMBER(field) { AT(field) }
#define BOUNDED(field, limit) { AT(field), .maximum = (limit) }
#define MERGED(field, name) { AT(field), .rule = KP_RULE_##name }
#define WEIGHT(field) MERGED(field, WEIGHT)
#define SERIES(field) { AT(field), .type = KP_COLUMN_SERIES }
#define STRING(field) { AT(field), .type = KP_COLUMN_STRING }
#define ID(field, of) { AT(field), .type = KP_COLUMN_ID, .table = (of) }
#define OPTIONAL_ID(field, of) { AT(field), .type = KP_COLUMN_OPTIONAL_ID, .table = (of) }
#define BUILD_ID_WORD(n) { .offset = offsetof(ROW, identity.build_id) + 8 * (size_t)(n), .size = 8 }
/* clang-format on */

#define ROW struct kp_object
static const struct kp_column objects[] = {
	STRING(key),
	STRING(path),
	MERGED(flags, OR),
	BOUNDED(identity.kind, KP_OBJECT_MODULE),
	NUMBER(identity.start),
	NUMBER(identity.text_start),
	NUMBER(identity.text_end),
	NUMBER(identity.load_bias),
	NUMBER(identity.file_size),
	NUMBER(identity.file_mtime_ns),
	BOUNDED(identity.build_id_size, KP_BUILD_ID_MAX_BYTES),
	BUILD_ID_WORD(0),
	BUILD_ID_WORD(1),
	BUILD_ID_WORD(2),
	BUILD_ID_WORD(3),
};
#undef ROW

#define ROW struct kp_function
static const struct kp_column functions[] = {
	ID(object, KP_OBJECTS), SERIES(start), SERIES(end),       STRING(name),
	MERGED(flags, OR),      STRING(file),  MERGED(line, MAX),
};
#undef ROW

#define ROW struct kp_line
static const struct kp_column lines[] = {
	STRING(file),
	STRING(function),
	SERIES(number),
	OPTIONAL_ID(inlined_at, KP_LINES),
};
#undef ROW

#define ROW struct kp_profile_location
static const struct kp_column locations[] = {
	ID(object, KP_OBJECTS),
	SERIES(address),
	OPTIONAL_ID(function, KP_FUNCTIONS),
	OPTIONAL_ID(line, KP_LINES),
};
#undef ROW

#define ROW struct kp_metric
static const struct kp_column metrics[] = {
	STRING(name),
	BOUNDED(unit, KP_UNIT_EVENTS),
};
#undef ROW

#define ROW struct kp_process
static const struct kp_column processes[] = {
	NUMBER(pid),
	NUMBER(start_ticks),
	NUMBER(started_realtime_ns),
	NUMBER(exec_count),
	BOUNDED(writer, KP_WRITER_BARE_METAL),
	NUMBER(rank),
	STRING(name),
	ID(executable, KP_OBJECTS),
	OPTIONAL_ID(metric, KP_METRICS),
	STRING(host),
	NUMBER(parent_pid),
	NUMBER(is_descendant),
	NUMBER(machine),
	BOUNDED(mode, KP_MODE_PARKED),
	BOUNDED(source, KP_SOURCE_INTERRUPT),
	NUMBER(rate),
	NUMBER(period),
	NUMBER(perf_error),
	NUMBER(timer_error),
	MERGED(finished, MIN),
	NUMBER(crashed_tid),
	MERGED(window_start_ns, MIN),
	MERGED(window_end_ns, MAX),
	WEIGHT(cpu_ns),
	MERGED(instances, SUM),
};
#undef ROW

#define ROW struct kp_thread
static const struct kp_column threads[] = {
	ID(process, KP_PROCESSES),
	SERIES(tid),
	STRING(group),
	STRING(name),
};
#undef ROW

#define ROW struct kp_bin
static const struct kp_column bins[] = {
	ID(metric, KP_METRICS),
	ID(process, KP_PROCESSES),
	ID(location, KP_LOCATIONS),
	BOUNDED(cpu, KP_NO_CPU),
	BOUNDED(activity, KP_ACTIVITY_OFF_CPU),
	WEIGHT(weight.value),
	WEIGHT(weight.samples),
};
#undef ROW

#define ROW struct kp_arc
static const struct kp_column arcs[] = {
	ID(process, KP_PROCESSES),
	ID(caller, KP_LOCATIONS),
	ID(callee, KP_LOCATIONS),
	WEIGHT(calls),
};
#undef ROW

#define ROW struct kp_frame
static const struct kp_column frames[] = {
	ID(location, KP_LOCATIONS),
	OPTIONAL_ID(caller, KP_FRAMES),
};
#undef ROW

#define ROW struct kp_stack
static const struct kp_column stacks[] = {
	ID(metric, KP_METRICS), ID(thread, KP_THREADS), ID(leaf, KP_FRAMES),
	WEIGHT(weight.value),   WEIGHT(weight.samples),
};
#undef ROW

#define ROW struct kp_cpu
static const struct kp_column cpus[] = {
	ID(process, KP_PROCESSES),
	BOUNDED(cpu, KP_NO_CPU),
	WEIGHT(statistics[KP_STAT_USER_SAMPLES]),
	WEIGHT(statistics[KP_STAT_SYSTEM_SAMPLES]),
	WEIGHT(statistics[KP_STAT_OUT_OF_RANGE]),
	WEIGHT(statistics[KP_STAT_SHORT_STACKS]),
	WEIGHT(statistics[KP_STAT_LOST_STACKS]),
	WEIGHT(statistics[KP_STAT_LOST_SAMPLES]),
	WEIGHT(statistics[KP_STAT_LOST_CALLS]),
	WEIGHT(statistics[KP_STAT_HASH_PROBES]),
	WEIGHT(statistics[KP_STAT_HANDLER_NS]),
};
static_assert(KP_COUNT_OF(cpus) == 2 + KP_STATISTICS, "each statistic needs a column");
#undef ROW

#define ROW struct kp_traced_call
static const struct kp_column trace[] = {
	ID(thread, KP_THREADS),   SERIES(number),       ID(caller, KP_LOCATIONS),
	ID(callee, KP_LOCATIONS), SERIES(time_ns),      SERIES(stack_pointer),
	SERIES(arguments[0]),     SERIES(arguments[1]), SERIES(arguments[2]),
};
#undef ROW

/* clang-format off */
#define SCHEMA(table, type, last_key) { \
	offsetof(struct kp_profile, table), \
	{ sizeof(type), offsetof(type, last_key) + sizeof(typeof(((type *)0)->last_key)) }, \
	table, KP_COUNT_OF(table) }
/* clang-format on */

const struct kp_schema kp_schemas[KP_TABLES] = {
	[KP_OBJECTS] = SCHEMA(objects, struct kp_object, key),
	[KP_FUNCTIONS] = SCHEMA(functions, struct kp_function, object),
	[KP_LINES] = SCHEMA(lines, struct kp_line, inlined_at),
	[KP_LOCATIONS] = SCHEMA(locations, struct kp_profile_location, object),
	[KP_METRICS] = SCHEMA(metrics, struct kp_metric, unit),
	[KP_PROCESSES] = SCHEMA(processes, struct kp_process, executable),
	[KP_THREADS] = SCHEMA(threads, struct kp_thread, process),
	[KP_BINS] = SCHEMA(bins, struct kp_bin, activity),
	[KP_ARCS] = SCHEMA(arcs, struct kp_arc, callee),
	[KP_FRAMES] = SCHEMA(frames, struct kp_frame, caller),
	[KP_STACKS] = SCHEMA(stacks, struct kp_stack, leaf),
	[KP_CPUS] = SCHEMA(cpus, struct kp_cpu, cpu),
	[KP_TRACE] = SCHEMA(trace, struct kp_traced_call, thread),
};
