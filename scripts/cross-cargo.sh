#!/bin/sh
# Usage: cross-cargo.sh TARGET COMMAND [ARGUMENT...]
# Runs a Cargo command for another target, with its standard library and, for a Linux target of
# targets.txt, its linker and emulator. LIBTENSOR_RUSTFLAGS adds flags for that target alone.
set -eu

scripts=$(dirname "$0")
target=$1
command=$2
shift 2

read -r tools emulator << END
$(awk -v target="$target" '$1 == target { print $2, $3 }' "$scripts/targets.txt")
END
if [ -n "$emulator" ]; then
    variable=CARGO_TARGET_$(echo "$target" | tr 'a-z.-' 'A-Z__')
    export "${variable}_LINKER=${tools}gcc" "${variable}_RUNNER=$emulator -L /usr/${tools%-}"
fi

# What LLVM outlines is shared with code that a firmware's linker mostly drops, so it costs both flash and time.
case $target in thumb*) tuning=-Cllvm-args=-enable-machine-outliner=never ;; esac

sysroot=$("$scripts/sysroot.sh" "$target")
for flag in ${tuning:-} ${LIBTENSOR_RUSTFLAGS:-} ${sysroot:+"--sysroot=$sysroot"}; do
    # Unquoted: Cargo splits a name such as thumbv8m.main at the dot, and would not find it whole.
    set -- --config "target.$target.rustflags=['$flag']" "$@"
    # Cargo would let this variable replace the setting above.
    [ -z "${RUSTFLAGS+set}" ] || export RUSTFLAGS="$RUSTFLAGS $flag"
done
exec "${CARGO:-cargo}" "$command" --target "$target" "$@"
