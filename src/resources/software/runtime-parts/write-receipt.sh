#!/bin/bash
# Notes that keeladm installed a program
# Takes ROOT PART PROGRAM RELEASE, of which the first and the last may be empty.
set -euo pipefail
: "${receipts_dir:?}"

mkdir -p "$1$receipts_dir"
echo "$(stat -c %s-%Y "$3") $4" >"$1$receipts_dir/.$2"
sync "$1$receipts_dir/.$2"
mv "$1$receipts_dir/.$2" "$1$receipts_dir/$2"
