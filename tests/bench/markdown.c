#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "tests/bench/bench.h"

static unsigned met_count, missed_count, failure_count;

static void print_cells(const char *cells)
{
	fputs("| ", stdout);
	for (; *cells; cells++)
		*cells == '|' ? fputs(" | ", stdout) : putchar(*cells);
	puts(" |");
	fflush(stdout);
}

void print_table_header(const char *title, const char *columns)
{
	printf("\n### %s\n\n", title);
	print_cells(columns);
	fputs("|---|", stdout);
	for (; *columns; columns++)
		if (*columns == '|')
			fputs("--:|", stdout);
	putchar('\n');
}

void print_row(const char *format, ...)
{
	char cells[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cells, sizeof cells, format, arguments);
	va_end(arguments);
	print_cells(cells);
}

static const char *record_result(double value, bool is_met)
{
	if (isnan(value))
		return "not measured";
	met_count += is_met;
	missed_count += !is_met;
	return is_met ? "met" : "**missed**";
}

const char *check_max(double value, double target)
{
	return format_string("≤ %g|%s", target, record_result(value, value <= target));
}

const char *check_min(double value, double target)
{
	return format_string("≥ %g|%s", target, record_result(value, value >= target));
}

double get_overhead_ratio(double baseline, double peer, double kernelprof)
{
	return kernelprof <= baseline && peer > baseline
		       ? INFINITY
		       : (peer - baseline) / (kernelprof - baseline);
}

void count_failure(void)
{
	failure_count++;
}

int print_summary(void)
{
	printf("\nTargets met: %u. Missed: %u. Commands that failed: %u.\n", met_count,
	       missed_count, failure_count);
	return failure_count > 0;
}
