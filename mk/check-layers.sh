#!/bin/sh
# Checks the source layout: include order, directory sizes and unique type tags.
set -eu

MAX_FILES=40
# One layer per line, lowest first. A directory may include lower layers, and its own layer if that
# forms no cycle. The runtime's directories count as one, "kernelprof".
LAYERS='include
lib/base
lib/elf lib/unwind
lib/shm lib/config
gmon/model gmon/snapshot gmon/trace gmon/format
kernelprof/core
kernelprof
ctl/base ctl/proc ctl/perf
ctl/symbols ctl/collector ctl/instrument
ctl/target
ctl/analysis
ctl/output
ctl/report ctl/export ctl/trace ctl/top ctl/stats
ctl/run ctl/autostart ctl/history ctl/server
ctl/cli ctl/commands ctl'
export LAYERS

# Reads "FILE:#include "HEADER"" lines.
check_includes() {
	awk -F '[:"]' '
	function get_directory(path, parts) {
		if (path ~ /^kernelprof\// && path !~ /^kernelprof\/core\//)
			return "kernelprof"
		return split(path, parts, "/") > 2 ? parts[1] "/" parts[2] : parts[1]
	}
	function is_allowed(from, to) {
		# The core is freestanding, which lets lib/shm use it.
		if (from == "kernelprof/core")
			return to == "include"
		return layer[to] <= layer[from] || (from == "lib/shm" && to == "kernelprof/core")
	}
	BEGIN {
		for (i = split(ENVIRON["LAYERS"], lines, "\n"); i > 0; i--)
			for (j = split(lines[i], names, " "); j > 0; j--)
				layer[names[j]] = i
		find_cycles = "tsort 2>&1 >/dev/null"
	}
	{ from = get_directory($1); to = get_directory($3) }
	from == to || $3 !~ /\// { next }
	!(from in layer) || !(to in layer) { print $1 ": " from " or " to " is not in LAYERS"; next }
	!is_allowed(from, to) { print $1 ": " from " must not include " $3; next }
	layer[from] == layer[to] { print from, to | find_cycles }
	END { close(find_cycles) }'
}

check_directory_sizes() {
	find include lib gmon kernelprof ctl tests mk docs -type f -printf '%h\n' | sort | uniq -c |
		awk -v max="$MAX_FILES" '$1 > max { print $2 ": " $1 " files, the maximum is " max }'
}

# Covers every tag in a header, and kp_ tags in source files, which a header may forward-declare.
check_tags() {
	grep -rEo --include='*.[ch]' '\b(struct|union|enum) \w+( : \w+)? \{' \
		include lib gmon kernelprof ctl tests | sort -u | awk -F '[: ]' '
	$1 !~ /\.h$/ && $3 !~ /^kp_/ { next }
	$3 in files { print $1 ": tag " $3 " is also defined in " files[$3] }
	{ files[$3] = $1 }'
}

violations=$(
	grep -r --include='*.[chS]' '^#include "' include lib gmon kernelprof ctl | check_includes
	check_directory_sizes
	check_tags
)
[ -z "$violations" ] || { echo "$violations" >&2; exit 1; }
