#!/bin/bash
# Copies a package's programs to /usr/local/bin
# Takes PROGRAM... From here on the copy is what is found, run and upgraded, and the package's own file is never written.
set -euo pipefail

for name; do
  install -D "$(command -v "$name")" "/usr/local/bin/.$name"
  mv "/usr/local/bin/.$name" "/usr/local/bin/$name"
done
