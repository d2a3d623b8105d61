/* Value parsers and the settings table. */
#include "lib/config/settings.h"

#include <linux/perf_event.h>

#include "lib/base/parse.h"
#include "lib/shm/segment_directory.h"
#include "tests/support/test.h"

#define INVALID UINT64_MAX

static const struct {
	bool (*parse)(const char *, uint64_t *);
	const char *text;
	uint64_t value;
} values[] = {
	{ kp_parse_count, "1k", 1000 },
	{ kp_parse_count, " 2.5M ", 2500000 },
	{ kp_parse_count, "100_000", 100000 },
	{ kp_parse_count, "1.5", INVALID },
	{ kp_parse_count, "-1", INVALID },
	{ kp_parse_count, "", INVALID },
	{ kp_parse_count, "k", INVALID },
	{ kp_parse_count, "18446744073709551616", INVALID },
	{ kp_parse_count, "99999999999G", INVALID },
	{ kp_parse_rate, "997Hz", 997 },
	{ kp_parse_rate, "10 kHz", 10000 },
	{ kp_parse_rate, "5s", INVALID },
	{ kp_parse_bytes, "64k", 65536 },
	{ kp_parse_bytes, "1.5MiB", 1572864 },
	{ kp_parse_duration, "5s", 5000000000 },
	{ kp_parse_duration, "500MS", 500000000 },
	{ kp_parse_duration, "1.5m", 90000000000 },
	{ kp_parse_duration, ".25", 250000000 },
	{ kp_parse_duration, "5 parsecs", INVALID },
};

TEST_EACH(value_is_parsed_or_rejected, values)
{
	uint64_t value = INVALID;

	ck_assert_int_eq(values[_i].parse(values[_i].text, &value), values[_i].value != INVALID);
	ck_assert_uint_eq(value, values[_i].value);
}

static const char *invalid_setting;

static void record_invalid_setting(const struct kp_setting *setting, const char *text)
{
	invalid_setting = format_string("%s=%s", setting->variable, text);
}

static struct kp_settings load_settings(const char *const *environment)
{
	struct kp_settings settings;

	kp_settings_load(&settings, (char *const *)environment, record_invalid_setting);
	return settings;
}

TEST(the_environment_overrides_the_defaults)
{
	const struct kp_settings settings = load_settings((const char *[]){
		"KERNELPROF_START=Parked", "KERNELPROF_RATE=10k", "KERNELPROF_EVENT=Page-Faults",
		"KERNELPROF_TRACE=ON", "KERNELPROF_TRACE_SIZE=1000",
		"KERNELPROF_OUTPUT=a directory", "KERNELPROF_DIR=", "SLURM_PROCID=7", nullptr });

	ck_assert_ptr_null(invalid_setting);
	ck_assert_int_eq(settings.start, KP_MODE_PARKED);
	ck_assert_uint_eq(settings.event.rate, 10000);
	ck_assert_str_eq(settings.event.name, "page-faults");
	ck_assert_uint_eq(settings.event.perf_config[0], PERF_COUNT_SW_PAGE_FAULTS);
	ck_assert(settings.trace);
	ck_assert_uint_eq(settings.trace_entries, 1024);
	ck_assert_str_eq(settings.output, "a directory");
	ck_assert_str_eq(settings.segment_directory, KP_DEFAULT_SEGMENT_DIRECTORY);
	ck_assert_int_eq(settings.rank, 7);
}

static const struct {
	const char *environment[5];
	int32_t rank;
} rank_cases[] = {
	{ { "SLURM_PROCID=0" }, -1 },
	{ { "SLURM_PROCID=0", "SLURM_NTASKS=4" }, -1 },
	{ { "SLURM_PROCID=0", "SLURM_NTASKS=4", "SLURM_STEP_NUM_TASKS=1" }, -1 },
	{ { "SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=4" }, 0 },
	{ { "SLURM_PROCID=3", "SLURM_STEP_NUM_TASKS=4" }, 3 },
	{ { "SLURM_PROCID=0", "PMIX_RANK=0", "SLURM_STEP_NUM_TASKS=1" }, -1 },
	{ { "SLURM_PROCID=0", "OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=2" }, 0 },
	{ { "OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=1", "PMIX_RANK=0" }, -1 },
	{ { "PMI_RANK=0", "PMI_SIZE=1" }, -1 },
	{ { "PMI_RANK=0", "PMI_SIZE=2", "SLURM_STEP_NUM_TASKS=1" }, 0 },
	{ { "MV2_COMM_WORLD_RANK=0", "MV2_COMM_WORLD_SIZE=1" }, -1 },
	{ { "PMIX_RANK=0" }, 0 },
};

TEST_EACH(only_a_parallel_job_has_ranks, rank_cases)
{
	ck_assert_int_eq(load_settings(rank_cases[_i].environment).rank, rank_cases[_i].rank);
}

static const char *const invalid_settings[] = {
	"KERNELPROF_RATE=0",         "KERNELPROF_RATE=1M",   "KERNELPROF_EVENT=speed",
	"KERNELPROF_EVENT=a@1,2",    "KERNELPROF_MEMORY=2G", "KERNELPROF_START=maybe",
	"KERNELPROF_TRACE_SIZE=10M", "KERNELPROF_PERIOD=0",
};

TEST_EACH(invalid_setting_is_reported_and_ignored, invalid_settings)
{
	const struct kp_settings defaults = load_settings(nullptr);
	const struct kp_settings settings =
		load_settings((const char *[]){ invalid_settings[_i], nullptr });

	ck_assert_pstr_eq(invalid_setting, invalid_settings[_i]);
	ck_assert_mem_eq(&settings.event, &defaults.event, sizeof settings.event);
	ck_assert_int_eq(settings.start, defaults.start);
	ck_assert_uint_eq(settings.memory_limit, defaults.memory_limit);
	ck_assert_uint_eq(settings.trace_entries, defaults.trace_entries);
}

TEST(raw_and_encoded_events_preserve_config)
{
	struct kp_event event = { 0 };

	ck_assert(kp_parse_event("r1a8", &event));
	ck_assert_uint_eq(event.perf_type, PERF_TYPE_RAW);
	ck_assert_uint_eq(event.perf_config[0], 0x1a8);
	ck_assert(kp_parse_event("l2:miss@4,0x10,2,3", &event));
	ck_assert_str_eq(event.name, "l2:miss");
	ck_assert_mem_eq(event.perf_config, ((uint64_t[]){ 16, 2, 3 }), sizeof event.perf_config);
}

TEST(segment_name_round_trips)
{
	const struct kp_segment_name name = { 41, 2, 123456789012, UINT64_MAX };
	struct kp_segment_name parsed;
	char path[KP_PATH_BYTES];

	ck_assert(kp_format_segment_path(path, "/a b", &name));
	ck_assert(kp_parse_segment_name(strrchr(path, '/') + 1, &parsed));
	ck_assert_mem_eq(&parsed, &name, sizeof name);
	ck_assert(!kp_parse_segment_name("kernelprof.1.2.3", &parsed));
	ck_assert(!kp_parse_segment_name("kernelprof.1.2.3.4.old", &parsed));
	ck_assert(!kp_parse_segment_name("kernelprof.4294967296.2.3.4", &parsed));
}
