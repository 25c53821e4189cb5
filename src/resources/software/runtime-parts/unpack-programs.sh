#!/bin/bash
# Unpacks programs from standard input
# Takes FOLDER STRIPPED_COMPONENTS LAST. LAST is the program that shows that the part is there, so it comes last.
set -euo pipefail

target=$1 draft=$1/.keeladm last=$3
rm -rf "$draft" && mkdir -p "$draft"
tar -C "$draft" --no-same-owner --strip-components "$2" -xzf -
sync -f "$draft"
# A program that the host already has is left as it is.
for path in "$draft"/*; do [[ $path == */"$last" || -e $target/${path##*/} ]] || mv "$path" "$target/"; done
mv "$draft/$last" "$target/"
rm -rf "$draft"
