#!/bin/sh
# Runs the given suites, KP_TEST_JOBS at a time, and sums their results.
# A suite that is missing, or that ends without a result, counts as one failure.
set -u

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

# shellcheck disable=SC2016
printf '%s\n' "$@" | xargs -P "${KP_TEST_JOBS:-2}" -I SUITE sh -c '
	name=${1##*/}
	"$1" >"$2/$name" 2>&1
	grep -q "^$name: [0-9]* passed" "$2/$name" ||
		echo "$name: 0 passed, 1 failed, 0 skipped (it did not build, or did not finish)" >>"$2/$name"
	cat "$2/$name"' sh SUITE "$logs"

awk '/^[^ :]+: [0-9]+ passed, [0-9]+ failed, [0-9]+ skipped/ { passed += $2; failed += $4; skipped += $6 }
	END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit failed > 0 }' "$logs"/*
