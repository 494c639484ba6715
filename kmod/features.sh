#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Usage: features.sh COMPILER FLAGS...
# Prints a header that says which functions the target kernel declares. Version numbers cannot
# tell: stable series and distributions take interfaces from later releases.
set -eu

compiles() {
	function=$1
	shift
	printf '#include <linux/hrtimer.h>\n#include <linux/mm.h>\nvoid *probe = %s;\n' "$function" |
		"$@" -DKBUILD_MODNAME='"sep"' -DKBUILD_BASENAME='"sep"' -w -fsyntax-only -x c -
}

# This one must pass, or a broken compiler would read as a kernel with no features.
compiles hrtimer_cancel "$@"

for name in hrtimer_setup timer_delete vm_flags_set PageKmemcg; do
	if compiles "$name" "$@" 2>/dev/null; then
		echo "#define SEP_HAVE_$name"
	fi
done
