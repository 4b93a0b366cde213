# shellcheck shell=sh
# Sourced by the other scripts: where downloads and tools are kept, outside the checkout.
: "${LIBTENSOR_CACHE:=${XDG_CACHE_HOME:-$HOME/.cache}/libtensor-dev}"

# Waits until no other process holds the lock of this name, and holds it until the script ends.
lock() {
    mkdir -p "$LIBTENSOR_CACHE"
    exec 9> "$LIBTENSOR_CACHE/$1.lock"
    flock 9
}
