#!/bin/bash
# Gives a snapshot its name
# Takes that path, and how many of its kind to keep. Those with a later time are not counted: the clock has been wrong.
set -euo pipefail
: "${draft_name:?}"

export LC_ALL=C
mv "${1%.db}.keys/$draft_name" "$1"
older=()
for path in "${1%-*}"-[0-9]*Z.db; do [[ ! $path < $1 ]] || older+=("$path"); done
for ((index = 0; index <= ${#older[@]} - $2; index++)); do rm -rf "${older[index]}" "${older[index]%.db}.keys"; done
