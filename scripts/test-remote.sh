#!/bin/sh
# Usage: test-remote.sh POCL_PREFIX COMMAND...
# Runs a classify command on a PoCL-Remote device and compares its classes with the host's. Then it
# kills the server under a second run, which must end with an error and no result.
#
# The server listens on every interface whatever it is told, and has no authentication. So all of
# this happens in a network namespace of its own, which has only a loopback interface.
set -eu

if [ "$1" != --isolated ]; then
    # PoCL's client has a race: if a reply overtakes the thread that sent the request, that thread writes
    # the time into a stack frame that has ended. Under this policy, no thread that wakes preempts another.
    exec chrt --batch 0 unshare --net --map-root-user "$0" --isolated "$@"
fi
[ -z "$(ip -o link show up)" ] || { echo "This is not a fresh network namespace." >&2; exit 1; }
prefix=$2
shift 2
ip link set lo up

folder=$(mktemp -d)
export OCL_ICD_VENDORS="$prefix/etc/OpenCL/vendors" OPENCL_DYLIB_PATH="$prefix/lib/libOpenCL.so.1"
export PATH="$prefix/bin:$PATH" TENSOR_CACHE_DIR='' TENSOR_DEVICE=''
POCL_DEVICES=cpu pocld -a 127.0.0.1 -p 10998 > "$folder/server" 2>&1 &
server=$!
trap 'kill -9 $server 2> /dev/null || true; rm -rf "$folder"' EXIT
export POCL_DEVICES=remote POCL_REMOTE0_PARAMETERS=127.0.0.1:10998/0

# Waits up to five minutes for a command to succeed.
await() {
    for _ in $(seq 3000); do
        if "$@"; then return; fi
        sleep 0.1
    done
    echo "Timed out: $*" >&2
    exit 1
}
listening() { [ -n "$(ss -Hltn 'sport = 10998')" ]; }
traffic_bytes() { awk '$1 == "lo:" { print $2 }' /proc/net/dev; }
traffic_above() { [ "$(traffic_bytes)" -gt "$1" ]; }

await listening
program=$1
shift
"$program" --device host "$@" | cut -f 1 > "$folder/expected"
"$program" --device opencl "$@" > "$folder/output"
cat "$folder/output"
cut -f 1 "$folder/output" | cmp - "$folder/expected"

# Once the second run has sent some frames more than the first, it is past its start. PoCL's own
# calls to build and to allocate would wait for a dead server for ever.
running_bytes=$((2 * $(traffic_bytes) + 2000000))
TENSOR_DEVICE_TIMEOUT_MS=10000 timeout 400 "$program" --device opencl --repeat 100000 "$@" \
    > "$folder/output" 2> "$folder/errors" &
client=$!
await traffic_above "$running_bytes"
kill -9 $server
if wait $client; then status=0; else status=$?; fi
cat "$folder/errors" >&2
[ "$status" -eq 1 ]
[ ! -s "$folder/output" ]
grep -q 'is lost' "$folder/errors"
echo "The remote device gave the host's classes, and its loss was an error."
