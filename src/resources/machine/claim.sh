#!/bin/bash
# Claims the host for a cluster
# Takes the identity's record. If the host has one already, it prints that.
set -euo pipefail
: "${state_dir:?}" "${identity_record:?}" "${generation_record:?}"

umask 077
# shellcheck disable=SC2174 # Its parent exists.
mkdir -p -m 755 "$state_dir"
draft=$(mktemp "$state_dir/.identity.XXXXXX")
trap 'rm -f "$draft"' EXIT
printf %s "$1" >"$draft" && sync "$draft"
# A link, unlike a rename, fails where the name is taken. A notice on a free host is of an earlier cluster.
if ln "$draft" "$identity_record" 2>/dev/null; then rm -f "$generation_record"; else cat "$identity_record"; fi
