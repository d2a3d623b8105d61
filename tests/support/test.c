/* Assertions, preconditions and utilities. */
#include <linux/perf_event.h>
#include <math.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <time.h>

#include "tests/support/harness.h"

char *format_string(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		abort();
	va_end(arguments);
	return text;
}

const char *getenv_or(const char *variable, const char *fallback)
{
	const char *value = getenv(variable);

	return value && *value ? value : fallback;
}

size_t list_length(const char *const *list)
{
	size_t length = 0;

	while (list && list[length])
		length++;
	return length;
}

const char *const *join_lists(const char *const *first, const char *const *second)
{
	const size_t head = list_length(first);
	const size_t tail = list_length(second);
	const char **list = calloc(head + tail + 1, sizeof *list);

	ck_assert_ptr_nonnull(list);
	for (size_t i = 0; i < head + tail; i++)
		list[i] = i < head ? first[i] : second[i - head];
	return list;
}

double read_monotonic_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double read_steal_seconds(void)
{
	char *field = read_file("/proc/stat", nullptr) + strlen("cpu");
	double ticks = 0;

	for (int i = 0; i < 8; i++)
		ticks = strtod(field, &field);
	return ticks / (double)sysconf(_SC_CLK_TCK);
}

double scale_timeout(double seconds)
{
	return seconds * strtod(getenv_or("CK_TIMEOUT_MULTIPLIER", "1"), nullptr);
}

const char *find_executable(const char *command)
{
	char *directories = format_string("%s", getenv_or("PATH", ""));

	if (strchr(command, '/'))
		return access(command, X_OK) == 0 ? command : nullptr;
	for (const char *directory; (directory = strsep(&directories, ":"));) {
		const char *path = format_string("%s/%s", directory, command);

		if (access(path, X_OK) == 0)
			return path;
	}
	return nullptr;
}

void require_tool(const char *command)
{
	if (!find_executable(command))
		skip("%s is not installed", command);
}

void require_root(void)
{
	if (geteuid() != 0)
		skip("requires root");
}

bool is_perf_allowed(void)
{
	struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof clock,
					 .config = PERF_COUNT_SW_TASK_CLOCK,
					 .exclude_kernel = 1 };
	const int fd = (int)syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0);

	return fd >= 0 && close(fd) == 0;
}

void require_perf(void)
{
	if (!is_perf_allowed())
		skip("perf_event_open is denied");
}

void check_contains(const char *text, const char *substring, bool expected, const char *file,
		    int line)
{
	if (!text || (strstr(text, substring) != nullptr) != expected)
		_ck_assert_failed(file, line, "", "\"%s\" is %s:\n%.3000s", substring,
				  expected ? "missing from" : "present in", text ? text : "(null)");
}

void check_near(double value, double expected, double tolerance, const char *expression,
		const char *file, int line)
{
	if (!(fabs(value - expected) <= tolerance))
		_ck_assert_failed(file, line, "", "%s is %g, not within %g of %g", expression,
				  value, tolerance, expected);
}
