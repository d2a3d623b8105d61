/* Export formats for other tools. Each uses only the view, so its totals match `report`. */
#pragma once

#include <stdio.h>

#include "ctl/analysis/view.h"

struct kp_export_format {
	const char *name;           /* as given to --format */
	const char *default_file;   /* used without -o */
	const char *summary;        /* one line for --help */
	const char *viewer_command; /* takes the file name as its last argument */
	bool is_binary;             /* must not be written to a terminal */
	bool uses_lines;            /* uses source lines if the view has them */

	/* The caller flushes `out` and checks it for errors. */
	void (*write)(const struct kp_view *view, FILE *out);
};

extern const struct kp_export_format kp_export_formats[];
extern const size_t kp_export_format_count;

void kp_write_callgrind(const struct kp_view *view, FILE *out);
void kp_write_folded(const struct kp_view *view, FILE *out);
void kp_write_html(const struct kp_view *view, FILE *out);
void kp_write_pprof(const struct kp_view *view, FILE *out);
void kp_write_speedscope(const struct kp_view *view, FILE *out);
