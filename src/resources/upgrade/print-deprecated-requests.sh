#!/bin/bash
# Prints each client's last request to each API that has a release of removal
# Takes the path of the audit log. The log can hold a gigabyte, so only these lines leave the host.
set -euo pipefail
export LC_ALL=C

# Rotated files have their time before the extension, and so sort first.
files=()
for path in "${1%.*}"-* "$1"; do [[ ! -f $path ]] || files+=("$path"); done
((${#files[@]})) || exit 0
gzip -cdf -- "${files[@]}" | { grep -aF '"k8s.io/removed-release":' || true; } | awk '
  function field(name) {
    return match($0, "\"" name "\":\"([^\"\\\\]|\\\\.)*\"") ? substr($0, RSTART, RLENGTH) : "\"" name "\":\"\""
  }
  {
    key = field("username") "," field("userAgent") "," field("k8s.io/removed-release")
    time = field("stageTimestamp")
    $0 = substr($0, index($0, "\"objectRef\":"))
    key = key "," field("resource") "," field("apiGroup") "," field("apiVersion")
    if (key in last || count++ < 1000) last[key] = time
  }
  END { for (key in last) print "{" key "," last[key] "}" }'
