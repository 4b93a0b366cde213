#!/bin/sh
# Usage: download-model.sh NAME FOLDER
# Downloads a file of models.txt to FOLDER/NAME. It gets that name only once its checksum is right.
# HF_ENDPOINT names a mirror of huggingface.co.
set -eu
. "$(dirname "$0")/cache.sh"

list=$(dirname "$0")/models.txt
file=$2/$1
read -r checksum repository remote_name << END
$(awk -v name="$1" '$1 == name { print $2, $3, $4 }' "$list")
END
[ -n "$checksum" ] || { echo "$list has no file named $1." >&2; exit 1; }

lock download
[ ! -e "$file" ] || exit 0
url=${HF_ENDPOINT:-https://huggingface.co}/$repository/resolve/main/$remote_name
mkdir -p "$2"
trap 'rm -f "$file.part"' EXIT
echo "Downloading $url"
if ! curl --fail --location --retry 3 --connect-timeout 30 --progress-bar --output "$file.part" "$url"; then
    echo "The download failed. Try again, or save that file as $file." >&2
    exit 1
fi
actual=$(sha256sum < "$file.part" | cut -d ' ' -f 1)
if [ "$actual" != "$checksum" ]; then
    echo "The download's SHA-256 is $actual, not $checksum; it was discarded." >&2
    exit 1
fi
mv "$file.part" "$file"
