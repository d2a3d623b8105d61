#include "ctl/export/export.h"

const struct kp_export_format kp_export_formats[] = {
	{
		.name = "html",
		.default_file = "gmon.html",
		.summary = "one page with a flame graph and a table",
		.viewer_command = "xdg-open",
		.write = kp_write_html,
	},
	{
		.name = "pprof",
		.default_file = "gmon.pb.gz",
		.summary = "for pprof and continuous profilers",
		.viewer_command = "go tool pprof -top",
		.is_binary = true,
		.write = kp_write_pprof,
	},
	{
		.name = "folded",
		.default_file = "gmon.folded",
		.summary = "a line for each stack, for flamegraph.pl",
		.viewer_command = "flamegraph.pl >flame.svg",
		.write = kp_write_folded,
	},
	{
		.name = "callgrind",
		.default_file = "callgrind.out.gmon",
		.summary = "for KCachegrind and callgrind_annotate",
		.viewer_command = "callgrind_annotate",
		.uses_lines = true,
		.write = kp_write_callgrind,
	},
	{
		.name = "speedscope",
		.default_file = "gmon.speedscope.json",
		.summary = "each thread's stacks, for speedscope",
		.viewer_command = "speedscope",
		.write = kp_write_speedscope,
	},
};

const size_t kp_export_format_count = KP_COUNT_OF(kp_export_formats);
