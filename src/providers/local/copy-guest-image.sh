#!/bin/bash
# Copies what a guest boots from, so that it outlives the cache
# Takes FOLDER DISK KERNEL INITRD.
set -euo pipefail

cd -- "$1"
cp --sparse=always -- "$2" disk
cp -- "$3" kernel
cp -- "$4" initrd
truncate --size 1G swap
chmod 600 disk swap
mkswap swap
