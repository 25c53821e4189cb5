#!/bin/bash
# Upgrades the host's packages
# Takes the family of its system, and on each line of input a variable for the package manager, as NAME=VALUE.
set -euo pipefail
: "${packages_log:?}" "${held[@]:?}"

with_apt() {
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 LC_ALL=C
  patiently dpkg --force-confold --configure --pending
  # With a source left out, the host would pass for patched.
  patiently apt-get -qq -o APT::Update::Error-Mode=any update
  for name in "${held[@]}"; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$name" 2>&1) != installed ]] || patiently apt-mark hold "$name"
  done
  # A new kernel is a new package. Nothing is removed, and a changed configuration file stays.
  patiently apt-get -qqy -o DPkg::Options::=--force-confold --with-new-pkgs upgrade
}

with_dnf() { dnf --quiet --assumeyes --refresh --setopt='*.skip_if_unavailable=False' "${held[@]/#/--exclude=}" upgrade; }

while IFS= read -r variable; do export "${variable?}"; done
trap 'tail -n 10 "$packages_log"' EXIT
# Its output goes to a file, so that the package manager runs on to its end if keeladm is killed.
(if [[ $1 == debian ]]; then with_apt; else with_dnf; fi) &>"$packages_log"
