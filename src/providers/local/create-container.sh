#!/bin/bash
# Creates a local host's container
# Takes FOLDER LAYERS ID, and needs a mount namespace of its own.
set -euo pipefail

cd -- "$1"
# A container keeps the streams that it was created with, so a pipe here would never close.
exec </dev/null &>console.log
mount -t overlay overlay -o "lowerdir=$2,upperdir=upper,workdir=work" root
exec runc create "$3"
