#!/bin/sh
# Runs a suite inside a guest, as its init or as a service, and then powers the guest off.

export PATH=/usr/local/bin:/usr/sbin:/usr/bin
export KP_TEST_SOURCE=/kernelprof KP_TEST_BUILD=/kernelprof/build KP_TEST_PREBUILT=1
export CK_TIMEOUT_MULTIPLIER=3

if [ $$ = 1 ]; then
	mount -t proc proc /proc
	mount -t sysfs sysfs /sys
	mount -t devtmpfs devtmpfs /dev
	ln -s /proc/self/fd /dev/fd
	mkdir /dev/shm
	mount -t tmpfs tmpfs /dev/shm
	chmod 1777 /tmp /var/tmp
fi

cd "$KP_TEST_BUILD/tests" || exit
while read -r setting; do
	export "${setting?}"
done </kernelprof/settings
set -f
# shellcheck disable=SC2086
"./$SUITE" $ONLY

# Waits until the console output is drained.
stty onlcr <&1
echo o >/proc/sysrq-trigger
sleep 60
