#!/bin/sh
# usage: check-signal-safety.sh OUTPUT OBJECT...
# Links only the code that the signal handlers and the entry stubs can reach into OUTPUT, and checks
# its undefined symbols against ALLOWED. The objects must be compiled with -ffunction-sections.
# Calls into libc through kp_real_functions are not seen; recording uses only _dl_find_object.
set -eu

ROOTS='kp_handle_sample_signal kp_forward_signal kp_mcount'
ALLOWED='
# Data, linker symbols and compiler support.
_GLOBAL_OFFSET_TABLE_ __libc_single_threaded __pthread_create_2_1 kp_text_start kp_text_end
__popcountdi2
# Async-signal-safe in POSIX, or plain system call wrappers.
__errno_location __sigaction strcmp __clone
# These only read constant tables.
getauxval strerrordesc_np
# For adopted threads. It allocates only for keys above 31, and the key is created at start-up.
pthread_setspecific
'

output=$1
shift
# Constructors and destructors would be roots of the garbage collection, so discard them first.
echo 'SECTIONS { /DISCARD/ : { *(.init_array* .fini_array*) } }' >"$output.ld"
"${CC:-cc}" -r -nostdlib '-Wl,--unique=.text*' -T "$output.ld" "$@" -o "$output.all"
set -- "$output.all"
for root in $ROOTS; do
	set -- "$@" "-Wl,--require-defined=$root"
done
"${CC:-cc}" -r -nostdlib -Wl,--gc-sections "$@" -o "$output"
"${OBJCOPY:-objcopy}" --strip-unneeded "$output"

undefined=$(nm --undefined-only --format=just-symbols "$output")
if echo "$undefined" | grep -vxF "$(echo "$ALLOWED" | grep -v '^#' | tr ' ' '\n')" >&2; then
	echo "$0: recording code uses the symbols above, which are not known to be signal-safe" >&2
	exit 1
fi
