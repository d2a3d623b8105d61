#!/bin/sh
# usage: install.sh install|uninstall, with BUILD, VERSION, PREFIX and DESTDIR in the environment.
# Both actions use one file list. No installed file contains the prefix, so the tree is relocatable.
set -eu
umask 022

action=$1
case $PREFIX in
\~ | \~/*) PREFIX=$HOME${PREFIX#\~} ;;
esac
root=${DESTDIR:-}$PREFIX

# install_file MODE SOURCE TARGET. Unlinks TARGET first, so existing mappings of it stay valid.
install_file() {
	rm -f -- "$root/$3"
	[ "$action" = uninstall ] || install -D -m "$1" -- "$2" "$root/$3"
}

# install_link NAME TARGET
install_link() {
	rm -f -- "$root/$2"
	[ "$action" = uninstall ] || ln -s -- "$1" "$root/$2"
}

print_pkg_config() {
	if [ "$PREFIX" = /usr ]; then
		sed "s/@VERSION@/$VERSION/; s/ -Wl,-rpath,[^ ]*//" packaging/kernelprof.pc.in
	else
		sed "s/@VERSION@/$VERSION/" packaging/kernelprof.pc.in
	fi
}

if [ "$action" = install ] && ! mkdir -p -- "$root/bin" 2>/dev/null ||
	{ [ -d "$root/bin" ] && [ ! -w "$root/bin" ]; }; then
	echo "$action: cannot write to $root; use sudo, or choose another PREFIX" >&2
	exit 1
fi

install_file 755 "$BUILD/bin/kgmonctl" bin/kgmonctl
install_link kgmonctl bin/kgmon
install_file 644 "$BUILD/lib/libkernelprof.so" lib/libkernelprof.so
install_file 644 "$BUILD/lib/libkernelprof.a" lib/libkernelprof.a
install_file 644 include/kernelprof.h include/kernelprof.h
install_file 644 packaging/kernelprof.pc.in lib/pkgconfig/kernelprof.pc
[ "$action" = uninstall ] || print_pkg_config >"$root/lib/pkgconfig/kernelprof.pc"
install_file 644 ctl/cli/completion.bash share/bash-completion/completions/kgmonctl
install_link kgmonctl share/bash-completion/completions/kgmon

for page in docs/man/*.[1-8]; do
	install_file 644 "$page" "share/man/man${page##*.}/${page##*/}"
done
find README.md CHANGELOG.md LICENSE docs -type f ! -path 'docs/man/*' | while read -r document; do
	install_file 644 "$document" "share/doc/kernelprof/$document"
done
if [ "$action" = uninstall ] && [ -d "$root/share/doc/kernelprof" ]; then
	find "$root/share/doc/kernelprof" -depth -type d -empty -delete
fi

# The loader finds libraries in these two prefixes only through its cache.
case $(id -u):${root%/} in
0:/usr | 0:/usr/local) PATH=$PATH:/sbin ldconfig ;;
esac
echo "${action}ed kernelprof $VERSION in $root"
