#!/usr/bin/env bash
# Runs ShellCheck on every shell program that git tracks, and fails on any finding.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each version finds other things, so every machine gets the same one.
version=0.11.0
folder=$PWD/node_modules/.cache/shellcheck-$version
[[ -x $folder/environment/bin/shellcheck ]] ||
  micromamba create --yes --quiet --override-channels --channel=conda-forge \
    --root-prefix="$folder" --prefix="$folder/environment" "shellcheck==$version"

{
  git ls-files -z '*.sh'
  git grep -lzE '^#!.*\b(ba)?sh$' -- ':!*.sh' ':!*.ts' ':!*.md'
} | xargs -0 "$folder/environment/bin/shellcheck"
