#!/bin/bash
# Lists the files that were placed
: "${placed_record:?}"

[[ ! -e $placed_record ]] || {
  cat "$placed_record"
  grep -oP '^ *"path": "\K[^"]+' "$placed_record" | xargs -r -d '\n' sha256sum 2>/dev/null || true
}
