#!/bin/sh
# Builds $BUILD/kernelprof_VERSION_ARCH.deb from what `make install` installs.
set -eu
umask 022

architecture=$(dpkg --print-architecture)
package=$BUILD/kernelprof_${VERSION}_$architecture.deb
work_directory=$BUILD/deb
staging=$work_directory/debian/kernelprof
doc_directory=$staging/usr/share/doc/kernelprof

rm -rf "$work_directory"
DESTDIR=$staging PREFIX=/usr sh packaging/install.sh install >/dev/null
# The runtime keeps its symbols for debugger backtraces.
strip "$staging/usr/bin/kgmonctl"
strip --strip-debug "$staging/usr/lib/libkernelprof.so" "$staging/usr/lib/libkernelprof.a"
find "$staging/usr/share/man" -type f -exec gzip -9n {} +
cat packaging/copyright LICENSE >"$doc_directory/copyright"
gzip -9n <CHANGELOG.md >"$doc_directory/changelog.gz"
rm "$doc_directory/LICENSE" "$doc_directory/CHANGELOG.md"

mkdir "$staging/DEBIAN"
touch "$work_directory/debian/control"
libraries=$(cd "$work_directory" && dpkg-shlibdeps -O debian/kernelprof/usr/lib/libkernelprof.so \
	debian/kernelprof/usr/bin/kgmonctl)
sed -e "s/@VERSION@/$VERSION/" -e "s/@ARCHITECTURE@/$architecture/" \
	-e "s/@SIZE@/$(du -sk "$staging/usr" | cut -f 1)/" -e "s/@LIBRARIES@/${libraries#*=}/" \
	packaging/control.in >"$staging/DEBIAN/control"
echo "activate-noawait ldconfig" >"$staging/DEBIAN/triggers"
(cd "$staging" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)

dpkg-deb --root-owner-group --build "$staging" "$package" >/dev/null
echo "built $package"
