#!/bin/sh
# Usage: seal.sh INPUT.a OUTPUT.a [TOOL_PREFIX]
# Makes Cargo's archive into one object that exports only tensor_*. Unsealed, it would replace the
# program's own sqrt and fmod, and clash with any other Rust archive. Each function keeps its
# section, so the program's --gc-sections still drops what it does not call.
# The tools are GNU's, or with a prefix that ends in llvm-, LLVM's, as in Android's NDK.
# An archive with defmt gets the linker script defmt.x beside it.
set -euf

tools=${3:-}
mkdir -p "$(dirname "$2")"
work=$(mktemp -d "$2.XXXXXX")
trap 'rm -rf "$work"' EXIT

# defmt's decoder reads its version and encoding from the names of two symbols.
"${tools}readelf" --syms --wide "$1" |
    awk '$5 == "GLOBAL" && $7 != "UND" && $8 ~ /^(tensor_|_defmt_(version|encoding)_)/ {
        name = $8; for (i = 9; i <= NF; i++) name = name " " $i
        print "-u \"" name "\""
    }' > "$work/roots"
[ -s "$work/roots" ] || { echo "$1 defines no tensor_* function." >&2; exit 1; }

# Nothing unwinds on RISC-V firmware, and its ld rejects the tables that a partial link leaves.
emulation=
unwind_tables=
case $tools in *riscv*-elf-) emulation=-melf32lriscv unwind_tables=--remove-section=.eh_frame ;; esac
# --unique alone would keep RISC-V's sections of attributes apart too, and ld then blanks all but one.
unique=--unique
case $tools in *riscv*) unique='--unique=.text* --unique=.*data* --unique=.*bss* --unique=.defmt*' ;; esac
# Bare-metal compilers write no note about the stack, and ld warns if only some of its inputs have one.
stack_note=
case $tools in *-none-eabi- | *-elf-) stack_note=--remove-section=.note.GNU-stack ;; esac
# The linker would exchange a group of sections for another archive's of the same name, so none is kept.
linker=${tools}ld ungroup=--force-group-allocation groups='' first=''
case $tools in *llvm-)
    # Older versions of lld keep groups, and cannot tell the processor from an archive alone.
    linker=${tools%llvm-}ld.lld ungroup='' groups=--remove-section=.group first=$work/first.o
    "${tools}ar" p "$1" "$("${tools}ar" t "$1" | sed -n 1p)" > "$first"
    ;;
esac
# shellcheck disable=SC2086 # One argument for each pattern.
"$linker" $emulation -r --gc-sections $unique $ungroup "@$work/roots" ${first:+"$first"} "$1" -o "$work/tensor.o"
# ld leaves the undefined symbols of what it dropped, and makes the weak ones strong, which would break
# the weak references of other archives.
"${tools}readelf" --syms --wide "$work/tensor.o" |
    awk '$7 == "UND" { print $8 } END { print "# objcopy refuses an empty file" }' > "$work/undefined"
"${tools}objcopy" --wildcard --keep-global-symbol='tensor_*' --strip-unneeded-symbols="$work/undefined" \
    $unwind_tables $stack_note $groups -R .llvmbc -R .llvmcmd --strip-debug "$work/tensor.o"
"${tools}ar" rcsD "$work/libtensor.a" "$work/tensor.o"
if grep -q _defmt_ "$work/roots"; then
    find "${CARGO_BUILD_BUILD_DIR:-$(dirname "$1")}" -name defmt.x -printf '%T@ %p\n' | sort -n | tail -n 1 | cut -d ' ' -f 2- > "$work/newest"
    cp "$(cat "$work/newest")" "$(dirname "$2")"
fi
mv "$work/libtensor.a" "$2"
