#!/bin/bash
# Makes an apt repository
# Takes its folder, and then mmdebstrap's arguments.
set -euo pipefail

cd -- "$1" && shift
# Unpacking runs no program of the packages, so it works for any architecture.
mmdebstrap --quiet --variant=extract --skip=download/empty --extract-hook='sync-out /var/cache/apt/archives .' "$@"
rm -rf lock partial
number=0
for package in *.deb; do
  name=$((++number)).deb && mv -- "$package" "$name"
  dpkg-deb --field "$name"
  printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$name" "$(stat -c %s "$name")" "$(sha256sum "$name" | cut -c -64)"
done >Packages
