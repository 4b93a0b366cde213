#!/bin/sh
# Usage: install-python.sh REQUIREMENTS
# Installs a list of pinned packages into the project's virtual environment, unless it has them.
set -eu
. "$(dirname "$0")/cache.sh"

venv=${LIBTENSOR_VENV:-$LIBTENSOR_CACHE/venv}
installed=$venv/$(basename "$1")
lock python
cmp -s "$1" "$installed" && exit 0

if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "The tests need Python 3.11 or later as python3, not $(python3 -V)." >&2
    exit 1
fi
echo "Installing the Python packages of $1 into $venv"
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --no-compile --requirement "$1"
cp "$1" "$installed"
