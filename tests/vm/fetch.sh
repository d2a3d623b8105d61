#!/bin/sh
# Usage: fetch.sh DIRECTORY
#
# Unpacks Debian's arm64 kernel as DIRECTORY/vmlinuz, and a small arm64 system as DIRECTORY/root.
# That tree is both the cross compiler's sysroot and the guests' root file system. Packages come
# from this machine's apt sources through a private apt state, so nothing is installed here.
set -eu

directory=$(realpath -m "$1")
root=$directory/root
state=$directory/apt

guest_packages='base-files base-passwd binutils coreutils dash diffutils findutils grep libgomp1
	libstdc++6 mawk mount sed systemd util-linux'
build_packages='binutils-dev check libc6-dev libiberty-dev libjansson-dev libncurses-dev
	libpfm4-dev libzstd-dev zlib1g-dev'

run_private_apt() {
	program=$1
	shift
	"$program" -qq -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" \
		-o Dir::Cache="$state" -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
		-o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1 -o Acquire::Retries=3 "$@"
}

download_packages() {
	mkdir -p "$state/lists/partial" "$state/archives/partial"
	: >"$state/status"
	run_private_apt apt-get update
	# shellcheck disable=SC2086
	run_private_apt apt-get install --download-only --no-install-recommends -y \
		$guest_packages $build_packages
	kernel=$(run_private_apt apt-cache depends linux-image-cloud-arm64 |
		sed -n 's/^ *Depends: //p')
	(cd "$state" && run_private_apt apt-get download "$kernel")
}

unpack_packages() {
	for name in bin sbin lib; do
		mkdir -p "$root/usr/$name"
		ln -s "usr/$name" "$root/$name"
	done
	for package in "$state"/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x -C "$root" --keep-directory-symlink \
			--exclude=./usr/share/doc --exclude=./usr/share/locale \
			--exclude=./usr/share/man --exclude=./usr/share/perl
	done
	dpkg-deb --fsys-tarfile "$state"/linux-image-*.deb |
		tar -xO --wildcards './boot/vmlinuz-*' >"$directory/vmlinuz"
}

# The linker would follow an absolute link out of the sysroot.
make_library_links_relative() {
	find "$root/usr/lib/aarch64-linux-gnu" -maxdepth 1 -lname '/*' | while read -r link; do
		ln -sfr "$root$(readlink "$link")" "$link"
	done
}

# Replaces the packages' maintainer scripts, which are not run.
configure_root() {
	cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
	cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
	echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
	ln -s mawk "$root/usr/bin/awk"
}

rm -rf "$root" "$state"
download_packages
unpack_packages
make_library_links_relative
configure_root
rm -rf "$state"
