#!/bin/sh
# Usage: install-debian.sh GROUP
# Installs the packages of a group in debian-packages.txt that are missing, as root or through sudo.
set -eu

wanted=$(awk -v group="$1" '!/^#/ {
    for (i = 2; i <= NF; i++)
        if ($i == group || (group == "test-all" && $i != "bench" && $i != "remote")) { printf "%s ", $1; break }
}' "$(dirname "$0")/debian-packages.txt")

if ! command -v apt-get > /dev/null; then
    echo "This is not Debian or Ubuntu. If the next step fails, install your system's: $wanted" >&2
    exit 0
fi

find_missing() {
    for package in $wanted; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2> /dev/null | grep -qx installed ||
            printf '%s ' "$package"
    done
}
[ -n "$(find_missing)" ] || exit 0

# Parallel make jobs take turns.
exec 9< "$0"
flock 9
missing=$(find_missing)
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" != 0 ]; then
    as_root=sudo
    if ! command -v sudo > /dev/null; then
        echo "Packages are missing, and there is no sudo. As root, run: apt-get install $missing" >&2
        exit 1
    fi
fi
echo "Installing missing packages with ${as_root:+sudo }apt-get: $missing"
$as_root apt-get update -qq || echo "Some package lists did not update; trying with those at hand." >&2
# shellcheck disable=SC2086 # One argument for each package.
$as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 $missing > /dev/null
