#include "ctl/base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/escape.h"

static constexpr int PROGRESS_DELAY_NS = 500000000;
static constexpr int PROGRESS_INTERVAL_NS = 100000000;

static uint64_t next_progress_ns;
static bool progress_is_shown;

void kp_warn(const char *format, ...)
{
	char line[KP_MAX_MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	char *escaped = kp_escape_text(line);

	kp_progress_end();
	fflush(stdout);
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, escaped);
	free(escaped);
}

void kp_progress(const char *label, uint64_t done, uint64_t total)
{
	const uint64_t now = kp_read_clock(CLOCK_MONOTONIC_COARSE);

	if (!next_progress_ns)
		next_progress_ns = now + PROGRESS_DELAY_NS;
	if (now < next_progress_ns)
		return;
	next_progress_ns = now + PROGRESS_INTERVAL_NS;
	if (!isatty(STDERR_FILENO))
		return;
	if (total)
		fprintf(stderr, "\r%s: %" PRIu64 "/%" PRIu64 "\033[K", label, done, total);
	else
		fprintf(stderr, "\r%s: %" PRIu64 "\033[K", label, done);
	progress_is_shown = true;
}

void kp_progress_end(void)
{
	if (progress_is_shown)
		fputs("\r\033[K", stderr);
	progress_is_shown = false;
	next_progress_ns = 0;
}

static void print_shell_argument(const char *text)
{
	char *quoted = kp_quote_for_shell(text);

	fputc(' ', stderr);
	kp_print_escaped(quoted, stderr);
	free(quoted);
}

void kp_suggest_command(const char *command, const char *first, const char *second)
{
	fputs(command, stderr);
	print_shell_argument(first);
	if (second)
		print_shell_argument(second);
	fputc('\n', stderr);
}
