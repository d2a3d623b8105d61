#!/bin/sh
# usage: short_processes.sh PROCESS_COUNT
# Runs small utilities one after another, as a configure script does.
set -eu

count=0
while [ "$count" -lt "$1" ]; do
	cat "$0"
	basename "$0"
	wc -l "$0"
	head -n 1 "$0"
	uname
	count=$((count + 5))
done >/dev/null
