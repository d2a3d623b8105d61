#include "ctl/cli/setting_options.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/base/memory.h"
#include "ctl/cli/exit.h"
#include "ctl/perf/events.h"
#include "lib/base/parse.h"

struct kp_option kp_setting_options[KP_MAX_SETTINGS + 1];

/* The option values, indexed like kp_setting_table. */
static const char *given_values[KP_MAX_SETTINGS];

static const char *encode_event(const char *name)
{
	struct kp_error error;
	const char *encoded = kp_encode_event(name, &error);

	kp_require(encoded, &error);
	return encoded;
}

static const char *parse_setting(const struct kp_option *option, const char *text)
{
	const char **value = option->value;
	const struct kp_setting *setting = &kp_setting_table[value - given_values];
	struct kp_settings scratch = { 0 };

	*value = text ? text : "1";
	if (strcmp(option->name, "event") == 0)
		*value = encode_event(text);
	if (kp_setting_was_given("rate") && kp_setting_was_given("period"))
		kp_fail_usage("give --rate or --period, not both");
	return **value && setting->parse(&scratch, *value) ? nullptr : setting->expected;
}

void kp_add_setting_options(const char *names)
{
	struct kp_option *next = kp_setting_options;

	for (size_t i = 0; i < KP_MAX_SETTINGS && kp_setting_table[i].variable; i++) {
		const struct kp_setting *setting = &kp_setting_table[i];

		if (!setting->option || (names && kp_find_choice(names, setting->option) < 0))
			continue;
		*next++ = (struct kp_option){
			.name = setting->option,
			.letter = strcmp(setting->option, "output") == 0  ? 'o'
				  : strcmp(setting->option, "event") == 0 ? 'e'
									  : 0,
			.argument = setting->argument,
			.help = setting->help,
			.parse = parse_setting,
			.value = &given_values[i],
		};
	}
}

char **kp_format_given_settings(void)
{
	char **assignments = kp_xcalloc(KP_MAX_SETTINGS + 1, sizeof(*assignments));

	for (size_t i = 0, count = 0; i < KP_MAX_SETTINGS; i++)
		if (given_values[i])
			assignments[count++] = kp_xasprintf("%s=%s", kp_setting_table[i].variable,
							    given_values[i]);
	return assignments;
}

bool kp_setting_was_given(const char *names)
{
	for (size_t i = 0; i < KP_MAX_SETTINGS; i++)
		if (given_values[i] && kp_find_choice(names, kp_setting_table[i].option) >= 0)
			return true;
	return false;
}

/* The runtime's parser converts a duration to nanoseconds, whatever the event. */
static void check_period(const struct kp_settings *settings)
{
	uint64_t count;

	for (size_t i = 0; settings->event.kind == KP_EVENT_PERF && i < KP_MAX_SETTINGS; i++)
		if (given_values[i] && strcmp(kp_setting_table[i].option, "period") == 0 &&
		    !kp_parse_count(given_values[i], &count))
			kp_fail_usage(
				"--period must be a count of %s, not the time %s; for time give --rate",
				settings->event.name, given_values[i]);
}

void kp_apply_given_settings(struct kp_settings *settings)
{
	if (kp_setting_was_given("event|rate"))
		settings->event.period = 0;
	for (size_t i = 0; i < KP_MAX_SETTINGS; i++)
		if (given_values[i])
			kp_setting_table[i].parse(settings, given_values[i]);
	check_period(settings);
}

static void fail_invalid_variable(const struct kp_setting *setting, const char *text)
{
	kp_fail_usage("%s must be %s, not '%s'", setting->variable, setting->expected, text);
}

struct kp_settings kp_export_settings(void)
{
	const char *event = getenv("KERNELPROF_EVENT");
	struct kp_settings settings;

	if (event && *event && !kp_setting_was_given("event"))
		kp_xsetenv("KERNELPROF_EVENT", encode_event(event));
	if (kp_setting_was_given("rate"))
		unsetenv("KERNELPROF_PERIOD");
	for (size_t i = 0; i < KP_MAX_SETTINGS; i++)
		if (given_values[i])
			kp_xsetenv(kp_setting_table[i].variable, given_values[i]);
	kp_settings_load(&settings, environ, fail_invalid_variable);
	check_period(&settings);
	return settings;
}
