#!/bin/sh
# Usage: run.sh DIRECTORY armv8|armv9|systemd SUITE
#
# Runs a suite in an arm64 guest under emulation, with no network. DIRECTORY holds the output of
# fetch.sh and the cross build. The first two guests have no init but guest.sh. ONLY and the
# KP_TEST_ variables are passed on.
set -eu

directory=$1 guest=$2 suite=$3
stage=$directory/$suite.root
disk=$directory/$suite.img
log=$directory/$suite.log
trap 'rm -rf "$stage" "$disk"' EXIT

# Other suites may be compiling into the cache meanwhile.
link_build() {
	(cd "$directory/build" && find bin lib "tests/$suite" tests/service tests/cache \
		-ignore_readdir_race ! -type d ! -name '*.new' \
		-exec cp -alP --parents -t "$stage/kernelprof/build" {} +)
}

# The host's kgmonctl prepares the image, from the path where the guest's is then installed.
install_services() {
	cp -a tests/vm/system/. "$stage"
	mkdir -p "$stage/usr/local"
	cp -a "$directory/../bin" "$directory/../lib" "$stage/usr/local"
	for unit in at-boot kernel; do
		"$stage/usr/local/bin/kgmonctl" autostart enable --root "$stage" --rate 250 "$unit"
	done
	cp -a "$directory/build/bin" "$directory/build/lib" "$stage/usr/local"
}

make_disk() {
	rm -rf "$stage" "$disk"
	cp -al "$directory/root" "$stage"
	mkdir -p "$stage/kernelprof/build" "$stage$directory" "$directory/build/tests/cache"
	ln -s /kernelprof/build "$stage$directory/build" # where programs look for their libraries
	cp -a tests "$stage/kernelprof"
	link_build
	SUITE=$suite env | grep -E '^(SUITE|ONLY|KP_TEST_[A-Z_]*)=' >"$stage/kernelprof/settings"
	[ "$guest" != systemd ] || install_services
	truncate -s 2G "$disk"
	PATH=$PATH:/usr/sbin:/sbin mke2fs -q -t ext4 -O ^has_journal -d "$stage" "$disk"
}

# The kernel has NVMe and ext4 built in, so it needs no initrd. The guest's clock counts its
# instructions, so that the host's load cannot affect a test, and idle time is skipped.
boot_guest() {
	# shellcheck disable=SC2086
	timeout --foreground "${VM_SECONDS:-900}" qemu-system-aarch64 -accel tcg -M virt -cpu "$1" \
		${VM_CORES:--icount shift=3,sleep=off} -m 1536 \
		-nic none -display none -monitor none -serial stdio -no-reboot \
		-drive "file=$disk,format=raw,if=none,id=root,cache=unsafe" \
		-device nvme,drive=root,serial=root -kernel "$directory/vmlinuz" \
		-append "console=ttyAMA0 root=/dev/nvme0n1 rootwait rw quiet panic=-1 \
			mitigations=off systemd.show_status=0 $2" </dev/null
}

make_disk
case $guest in
armv8) boot_guest cortex-a72 init=/kernelprof/tests/vm/guest.sh ;;
armv9) boot_guest max,pauth-impdef=on init=/kernelprof/tests/vm/guest.sh ;;
systemd) boot_guest cortex-a72 'init=/lib/systemd/systemd systemd.unit=suites.service' ;;
esac | sed -u 's/\r$//; /^\[ *[0-9.]*\] \(sysrq\|reboot\):/d' >"$log"
cat "$log"

# The suite also fails unless more tests passed than were skipped.
awk -v name="$suite:" '$1 == name && $3 == "passed," { ok = $4 == 0 && $2 > $6 } END { exit !ok }' \
	"$log" || {
	echo "$suite: failed, or did not finish, in the $guest guest" >&2
	exit 1
}
