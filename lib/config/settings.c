#include "lib/config/settings.h"

#include <linux/perf_event.h>

#include "lib/base/parse.h"
#include "lib/base/string_builder.h"
#include "lib/shm/segment_directory.h"

#define CACHE_MISSES(cache)                                               \
	(PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 | \
	 PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

const struct kp_named_event kp_named_events[] = {
	{ "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	{ "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS },
	{ "cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES },
	{ "cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES },
	{ "branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS },
	{ "branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES },
	{ "ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES },
	{ "stalled-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND },
	{ "stalled-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND },
	{ "l1-dcache-load-misses", PERF_TYPE_HW_CACHE, CACHE_MISSES(L1D) },
	{ "l1-icache-load-misses", PERF_TYPE_HW_CACHE, CACHE_MISSES(L1I) },
	{ "llc-load-misses", PERF_TYPE_HW_CACHE, CACHE_MISSES(LL) },
	{ "dtlb-load-misses", PERF_TYPE_HW_CACHE, CACHE_MISSES(DTLB) },
	{ "itlb-load-misses", PERF_TYPE_HW_CACHE, CACHE_MISSES(ITLB) },
	{ "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS },
	{ "minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN },
	{ "major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ },
	{ nullptr, 0, 0 },
};

static bool parse_clock_event(const char *text, struct kp_event *event, const char **name)
{
	static const struct {
		const char *name;
		enum kp_event_kind kind;
	} clocks[] = { { "cpu", KP_EVENT_CPU },
		       { "timer", KP_EVENT_TIMER },
		       { "wall", KP_EVENT_WALL },
		       { "cpu-clock", KP_EVENT_CPU },
		       { "task-clock", KP_EVENT_CPU } };

	for (size_t i = 0; i < KP_COUNT_OF(clocks); i++) {
		if (kp_matches_keyword(text, clocks[i].name)) {
			event->kind = clocks[i].kind;
			*name = clocks[clocks[i].kind].name;
			return true;
		}
	}
	return false;
}

static bool parse_named_event(const char *text, struct kp_event *event, const char **name)
{
	for (const struct kp_named_event *named = kp_named_events; named->name; named++) {
		if (kp_matches_keyword(text, named->name)) {
			event->perf_type = named->perf_type;
			event->perf_config[0] = named->perf_config;
			*name = named->name;
			return true;
		}
	}
	return false;
}

static bool parse_raw_event(const char *text, struct kp_event *event)
{
	const char *end = *text == 'r' ? kp_scan_number(text + 1, 16, event->perf_config) : nullptr;

	event->perf_type = PERF_TYPE_RAW;
	return end && !*end;
}

/* A decimal number, or a hexadecimal one after 0x. */
static const char *scan_field(const char *text, uint64_t *number)
{
	const char *hex = kp_skip_prefix(text, "0x");

	return hex ? kp_scan_number(hex, 16, number) : kp_scan_number(text, 10, number);
}

static bool parse_encoded_event(const char *text, struct kp_event *event, size_t *name_length)
{
	const char *next = nullptr;
	uint64_t type;

	for (size_t i = 1; text[0] && text[i]; i++) {
		if (text[i] == '@') {
			*name_length = i;
			next = text + i + 1;
		}
	}
	if (!next || !(next = scan_field(next, &type)) || type > UINT32_MAX)
		return false;
	event->perf_type = (uint32_t)type;
	for (size_t i = 0; i < KP_COUNT_OF(event->perf_config); i++)
		if (*next != ',' || !(next = scan_field(next + 1, &event->perf_config[i])))
			return false;
	return !*next;
}

bool kp_parse_event(const char *text, struct kp_event *event)
{
	struct kp_event parsed = { .kind = KP_EVENT_PERF,
				   .rate = event->rate,
				   .period = event->period };
	const char *name = text;
	size_t name_length = KP_NAME_BYTES;

	if (!parse_clock_event(text, &parsed, &name) && !parse_named_event(text, &parsed, &name) &&
	    !parse_raw_event(text, &parsed) && !parse_encoded_event(text, &parsed, &name_length))
		return false;
	struct kp_string_builder stored = kp_string_builder_init(parsed.name, sizeof parsed.name);
	kp_string_append_printable(&stored, name, name_length);
	*event = parsed;
	return true;
}

static bool parse_start(struct kp_settings *settings, const char *text)
{
	bool on;

	if (kp_matches_keyword(text, "parked") || kp_matches_keyword(text, "park"))
		settings->start = KP_MODE_PARKED;
	else if (kp_parse_switch(text, &on))
		settings->start = on ? KP_MODE_ON : KP_MODE_OFF;
	else
		return false;
	return true;
}

static bool parse_event(struct kp_settings *settings, const char *text)
{
	return kp_parse_event(text, &settings->event);
}

static bool parse_rate(struct kp_settings *settings, const char *text)
{
	uint64_t rate;

	if (!kp_parse_rate(text, &rate) || rate < 1 || rate > KP_MAX_RATE)
		return false;
	settings->event.rate = rate;
	return true;
}

static bool parse_period(struct kp_settings *settings, const char *text)
{
	uint64_t period;

	if ((!kp_parse_count(text, &period) && !kp_parse_duration(text, &period)) || period < 1 ||
	    period > KP_MAX_PERIOD)
		return false;
	settings->event.period = period;
	return true;
}

static bool parse_bounded(const char *text, uint64_t min, uint64_t max, uint32_t *value)
{
	uint64_t count;

	if (!kp_parse_count(text, &count) || count < min || count > max)
		return false;
	*value = (uint32_t)count;
	return true;
}

static bool parse_trace_entries(struct kp_settings *settings, const char *text)
{
	uint32_t requested;

	if (!parse_bounded(text, 2, 1 << 20, &requested))
		return false;
	settings->trace_entries = 1U << (32 - __builtin_clz(requested - 1));
	return true;
}

static bool parse_trace_at_exit(struct kp_settings *settings, const char *text)
{
	return parse_bounded(text, 0, 1 << 20, &settings->trace_at_exit);
}

static bool parse_safe_filters(struct kp_settings *settings, const char *text)
{
	return parse_bounded(text, 0, UINT32_MAX, &settings->safe_filters);
}

static bool parse_memory(struct kp_settings *settings, const char *text)
{
	uint64_t bytes;

	if (!kp_parse_bytes(text, &bytes) || bytes < 64 * 1024 || bytes > KP_SEGMENT_MAX_BYTES)
		return false;
	settings->memory_limit = (uint32_t)bytes;
	return true;
}

static bool parse_run(struct kp_settings *settings, const char *text)
{
	uint64_t run;
	const char *end = scan_field(text, &run);

	if (!end || *end)
		return false;
	settings->run = run;
	return true;
}

static bool parse_run_key(struct kp_settings *settings, const char *text)
{
	const char *end = scan_field(text, &settings->run_key);

	return end && !*end;
}

static bool parse_output(struct kp_settings *settings, const char *text)
{
	settings->output = text;
	return true;
}

static bool parse_segment_directory(struct kp_settings *settings, const char *text)
{
	settings->segment_directory = text;
	settings->has_explicit_segment_directory = true;
	return true;
}

static bool parse_gmon_prefix(struct kp_settings *settings, const char *text)
{
	settings->gmon_prefix = text;
	return true;
}

static bool parse_debug(struct kp_settings *settings, const char *text)
{
	return kp_parse_switch(text, &settings->debug);
}

static bool parse_in_process(struct kp_settings *settings, const char *text)
{
	return kp_parse_switch(text, &settings->in_process);
}

static bool parse_trace(struct kp_settings *settings, const char *text)
{
	return kp_parse_switch(text, &settings->trace);
}

static bool parse_rewrite(struct kp_settings *settings, const char *text)
{
	return kp_parse_switch(text, &settings->rewrite);
}

const struct kp_setting kp_setting_table[] = {
	{ "KERNELPROF_START", "start", "STATE", "start on (the default), off or parked",
	  "on, off or parked", parse_start },
	{ "KERNELPROF_EVENT", "event", "EVENT",
	  "sample cpu (the default), timer, wall or a perf event",
	  "cpu, timer, wall, rHEX or a perf event such as cycles or page-faults", parse_event },
	{ "KERNELPROF_RATE", "rate", "HZ",
	  "samples per second for each thread (1000; 62 after 30 s)",
	  "a rate from 1 to 50k, such as 250 or 10k", parse_rate },
	{ "KERNELPROF_PERIOD", "period", "N", "sample every N events instead of by rate",
	  "a count of events such as 100k, or a time such as 2ms", parse_period },
	{ "KERNELPROF_IN_PROCESS", "in-process", nullptr,
	  "sample inside each process, not from a collector", "on or off", parse_in_process },
	{ "KERNELPROF_OUTPUT", "output", "DIR", "write the profile in this directory",
	  "a directory", parse_output },
	{ "KERNELPROF_DEBUG", "debug", nullptr, "print the runtime's diagnostics", "on or off",
	  parse_debug },
	{ "KERNELPROF_TRACE", "trace", nullptr, "keep each thread's last calls", "on or off",
	  parse_trace },
	{ "KERNELPROF_TRACE_SIZE", "trace-size", "N", "how many calls each thread keeps (1024)",
	  "a count from 2 to 1M", parse_trace_entries },
	{ "KERNELPROF_TRACE_AT_EXIT", "trace-at-exit", "N",
	  "print each thread's last N calls at exit", "a count up to 1M", parse_trace_at_exit },
	{ "KERNELPROF_MEMORY", "memory", "SIZE", "maximum size of a process's segment (256M)",
	  "a size from 64k to 1G", parse_memory },
	{ "KERNELPROF_REWRITE", "rewrite", "on|off", "let the program rewrite its -pg calls (on)",
	  "on or off", parse_rewrite },
	{ "KERNELPROF_DIR", nullptr, "DIR", "where segments live", "a directory",
	  parse_segment_directory },
	{ "GMON_OUT_PREFIX", nullptr, "PREFIX", "write PREFIX.PID instead of gmon.out", "a path",
	  parse_gmon_prefix },
	{ "KERNELPROF_RUN_KEY", nullptr, "N", "set by kgmonctl run", "left to kgmonctl run",
	  parse_run_key },
	{ "KERNELPROF_RUN", nullptr, "N", "set by kgmonctl run", "left to kgmonctl run",
	  parse_run },
	{ "KERNELPROF_SAFE_FILTERS", nullptr, "N", "how many seccomp filters are known not to kill",
	  "a count", parse_safe_filters },
	{ nullptr, nullptr, nullptr, nullptr, nullptr, nullptr },
};

/* An empty value counts as none. */
static const char *get_variable(char *const *environment, const char *variable)
{
	for (; environment && *environment; environment++) {
		const char *rest = kp_skip_prefix(*environment, variable);
		if (rest && *rest == '=')
			return rest[1] ? rest + 1 : nullptr;
	}
	return nullptr;
}

/* Innermost first: mpirun inside a Slurm job inherits Slurm's variables. */
static const struct launcher {
	const char *rank_variable;
	const char *size_variable;
	uint32_t default_size; /* if size_variable is not set; 0 is unknown */
} launchers[] = {
	{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", 0 },
	{ "PMI_RANK", "PMI_SIZE", 0 },
	{ "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", 0 },
	/* PMIx exports no size, but srun --mpi=pmix does. */
	{ "PMIX_RANK", "SLURM_STEP_NUM_TASKS", 0 },
	/* A batch script is one task, but has SLURM_PROCID=0 and the whole job's SLURM_NTASKS. */
	{ "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", 1 },
};

static bool read_count_variable(char *const *environment, const char *variable, uint32_t *value)
{
	const char *text = get_variable(environment, variable);

	return text && parse_bounded(text, 0, INT32_MAX, value);
}

/* Returns -1 outside a parallel job, and for the only task of a job. */
static int32_t get_launcher_rank(char *const *environment)
{
	for (size_t i = 0; i < KP_COUNT_OF(launchers); i++) {
		uint32_t rank, size = launchers[i].default_size;

		if (!read_count_variable(environment, launchers[i].rank_variable, &rank))
			continue;
		read_count_variable(environment, launchers[i].size_variable, &size);
		return rank == 0 && size == 1 ? -1 : (int32_t)rank;
	}
	return -1;
}

void kp_settings_load(struct kp_settings *settings, char *const *environment,
		      void (*report_invalid)(const struct kp_setting *, const char *text))
{
	*settings = (struct kp_settings){
		.start = KP_MODE_ON,
		.event = { .kind = KP_EVENT_CPU, .name = "cpu" },
		.segment_directory = KP_DEFAULT_SEGMENT_DIRECTORY,
		.rewrite = true,
		.trace_entries = 1024,
		.memory_limit = 256U << 20,
		.rank = get_launcher_rank(environment),
	};
	for (const struct kp_setting *setting = kp_setting_table; setting->variable; setting++) {
		const char *text = get_variable(environment, setting->variable);

		if (text && !setting->parse(settings, text) && report_invalid)
			report_invalid(setting, text);
	}
}

/* The processes of a run must share the directory of its aggregator, whatever their UIDs. */
void kp_update_segment_directory(struct kp_settings *settings)
{
	if (!settings->has_explicit_segment_directory && !settings->run)
		settings->segment_directory = kp_select_default_segment_directory();
}

struct kp_segment_directories kp_get_segment_directories(const struct kp_settings *settings)
{
	if (settings->has_explicit_segment_directory)
		return (struct kp_segment_directories){ { settings->segment_directory }, 1 };
	return (struct kp_segment_directories){
		{ KP_DEFAULT_SEGMENT_DIRECTORY, KP_USER_SEGMENT_DIRECTORY }, 2
	};
}
