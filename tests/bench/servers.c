/*
 * Profiles of PostgreSQL and nginx, compared with perf's of the same workload by the same user.
 * Root's include kernel time on both sides, and an ordinary user's exclude it on both sides. A
 * second run of perf shows how much two runs differ anyway.
 */
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/bench/shares.h"

#define SERVER_SCRIPT "sh ../source/tests/bench/server.sh"
#define LOAD_SECONDS 4

static const struct server {
	const char *title;
	const char *name;
} servers[] = {
	{ "PostgreSQL under pgbench", "postgresql" },
	{ "nginx under wrk", "nginx" },
};

static bool profile_server(const struct server *server, const char *directory, bool is_root,
			   const char *profiler)
{
	return run_command(format_string(SERVER_SCRIPT " %s %s %s %.0f %s --", server->name,
					 directory, is_root ? "root" : "user",
					 ceil(scale_workload(LOAD_SECONDS)), profiler));
}

/* The kernel denies an ordinary user kernel call chains, even for samples in user mode. */
static json_t *profile_with_perf(const struct server *server, const char *directory, bool is_root)
{
	const char *perf = format_string(PERF_RECORD "-F 1000 -g -e %s",
					 is_root ? "cpu-clock" : "cpu-clock:u --user-callchains");

	return profile_server(server, directory, is_root, perf)
		       ? read_perf_shares(format_string("%s/output/perf.data", directory))
		       : nullptr;
}

static void compare_profiles(const struct server *server, const char *directory, bool is_root)
{
	json_t *perf_shares = profile_with_perf(server, directory, is_root);
	const json_t *report =
		profile_server(server, directory, is_root, "kgmonctl run -q")
			? read_report(format_string("%s/output/gmon.kprof", directory))
			: nullptr;
	json_t *repeated_shares = profile_with_perf(server, directory, is_root);
	const struct share_difference difference =
		compare_shares(perf_shares, get_report_shares(report, is_root));
	const double unsampled_percent = get_unsampled_percent(report);

	print_row("%s|%s|%.1f|%s|%.1f|%s|`%s`|%.1f", server->title, is_root ? "root" : "ordinary",
		  unsampled_percent, check_max(unsampled_percent, 5), difference.points,
		  check_max(difference.points, 3), get_function_name(report, difference.function),
		  compare_shares(perf_shares, repeated_shares).points);
}

void bench_servers(void)
{
	/* An ordinary user may have no access to the scratch directory. */
	char directory[] = "/tmp/kernelprof-bench.XXXXXX";

	if (!mkdtemp(directory))
		err(1, "%s", directory);
	if (run_command(format_string(SERVER_SCRIPT " prepare %s", directory))) {
		print_table_header(
			"Servers: largest difference from `perf record` among the top ten functions",
			"Workload|User|Unsampled, %|Target|Verdict|Difference, points|Target|Verdict|"
			"Function|Between two runs of perf, points");
		for (size_t i = 0; i < KP_COUNT_OF(servers); i++) {
			if (geteuid() == 0)
				compare_profiles(&servers[i], directory, true);
			compare_profiles(&servers[i], directory, false);
		}
	}
	run_command(format_string("rm -rf %s", directory));
}
