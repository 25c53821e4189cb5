#!/bin/bash
# Writes a backup to standard output, with the manifest from standard input.
# Its arguments are the number of named files, their paths, and then the members of the tar.
set -euo pipefail
: "${state_dir:?}" "${pki_dir:?}" "${snapshot_program:?}"
: "${manifest:?}" "${keys:?}" "${files:?}" "${snapshot:?}" "${checksums:?}"

umask 077
folder=$(mktemp -d "$state_dir/backup.XXXXXX")
trap 'rm -rf "$folder"' EXIT
cd "$folder"
cat >"$manifest"
ln -s "$pki_dir" "$keys"
mkdir "$files"
for ((index = 0, count = $1; index < count; index++)); do shift && ln -s "$1" "$files/$index"; done
shift
mv "$("$snapshot_program" backup 2)" "$snapshot"
sha256sum "$@" >"$checksums"
tar -c --dereference --hard-dereference "$checksums" "$@"
