#!/bin/bash
# Installs packages
# Takes PACKAGE..., and on each line of input a variable for the package manager, as NAME=VALUE.
set -euo pipefail
: "${repository:?}" "${packages_log:?}"

while IFS= read -r variable; do export "${variable?}"; done
trap 'rm -rf "$repository"; tail -n 10 "$packages_log"' EXIT
# Its output goes to a file, so that the package manager runs on to its end if keeladm is killed.
(install_packages "$repository" "$@") &>"$packages_log"
