#!/bin/sh
# Usage: sysroot.sh TARGET
# Sees to it that Rust has a standard library for TARGET. It asks rustup first. Where that cannot
# download, it builds the library once from rust-src, and prints the folder to pass as --sysroot.
set -eu
. "$(dirname "$0")/cache.sh"

target=$1
toolchain=$(rustc --print sysroot)
version=$(rustc -V | cut -d ' ' -f 2)
sysroot=$LIBTENSOR_CACHE/sysroot-$version
libraries=$sysroot/lib/rustlib/$target/lib

exit_if_present() {
    [ ! -d "$toolchain/lib/rustlib/$target/lib" ] || exit 0
    [ ! -d "$libraries" ] || { echo "$sysroot"; exit 0; }
}
exit_if_present
lock sysroot
exit_if_present

echo "Installing Rust's standard library for $target" >&2
if rustup target add "$target" > /dev/null 2>&1; then exit 0; fi

manifest=lib/rustlib/src/rust/library/Cargo.toml
sources=$toolchain
[ -f "$sources/$manifest" ] || sources=$sysroot/src
if [ ! -f "$sources/$manifest" ]; then
    if ! command -v micromamba > /dev/null; then
        echo "'rustup target add $target' failed. Mend that, or install Rust's rust-src component." >&2
        exit 1
    fi
    micromamba create -q -y -p "$sources" -c conda-forge --no-deps "rust-src=$version" >&2
fi

echo "rustup could not download it; building it from rust-src, once" >&2
case $target in
    *-none-*) set -- -p alloc --features alloc/compiler-builtins-mem ;;
    *) set -- -p sysroot --features sysroot/backtrace,sysroot/panic-unwind ;;
esac
RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zforce-unstable-if-unmarked -Cembed-bitcode=yes" __CARGO_DEFAULT_LIB_METADATA=sysroot \
    cargo build --quiet --locked --release --manifest-path "$sources/$manifest" "$@" \
    --target "$target" --target-dir "$sysroot/build" >&2
mkdir -p "$libraries.part"
cp "$sysroot/build/$target/release/deps/"*.rlib "$sysroot/build/$target/release/deps/"*.rmeta "$libraries.part"
mv "$libraries.part" "$libraries"
rm -rf "${sysroot:?}/build/$target"
echo "$sysroot"
