#!/bin/sh
# usage: deps.sh "REQUIRED..." "OPTIONAL..."
# Installs the packages that are missing. An optional package that is unavailable is skipped.
set -eu

is_installed() {
	case $1 in
	*:*) command -v "${1#*:}" >/dev/null && return ;;
	esac
	dpkg-query -W -f '${db:Status-Status}\n' "${1%:*}" 2>/dev/null | grep -qx installed
}

list_missing() {
	for package in $1; do
		is_installed "$package" || printf '%s ' "${package%:*}"
	done
}

is_available() {
	apt-get install --simulate --no-install-recommends "$1" >/dev/null 2>&1
}

apt_get() {
	$sudo_command env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600 "$@"
}

if ! command -v apt-get >/dev/null; then
	echo "deps: this is not Debian or Ubuntu. If the build fails, install your system's" \
		"equivalents of: $(echo "$1 $2" | sed 's/:[^ ]*//g')" >&2
	exit 0
fi

required=$(list_missing "$1")
optional=$(list_missing "$2")
[ -n "$required$optional" ] || exit 0

sudo_command=
if [ "$(id -u)" != 0 ]; then
	sudo_command=sudo
	if ! command -v sudo >/dev/null; then
		echo "deps: packages are missing and there is no sudo." \
			"As root, run: apt-get install $required$optional" >&2
		exit 1
	fi
fi

# One unreachable source fails the update, though the others may have all that is needed.
apt_get update || echo "deps: apt-get update failed; using the existing package lists" >&2
for package in $optional; do
	if is_available "$package"; then
		required="$required$package "
	else
		echo "deps: package $package is unavailable; steps that need it will be skipped" >&2
	fi
done
# shellcheck disable=SC2086 # a list of words
[ -z "$required" ] || apt_get install -y --no-install-recommends $required
