#!/bin/bash
# Keeps pods from the cloud's metadata service, which hands out this machine's user data
# Pods on the host's network are not forwarded, and still reach it. Some clouds serve DNS at the same address.
# With `off`, it takes the rules out.
set -euo pipefail

set_rule() {
  local rule=(FORWARD --destination "$2" --protocol tcp ! --dport 53 --match comment --comment keeladm-metadata --jump DROP)
  while "$1" --wait --table mangle --check "${rule[@]}" 2>/dev/null; do
    [[ $wanted == off ]] || return 0
    "$1" --wait --table mangle --delete "${rule[@]}"
  done
  [[ $wanted == off ]] || "$1" --wait --table mangle --insert "${rule[@]}"
}

wanted=${1:-on}
set_rule iptables 169.254.169.254
[[ ! -d /proc/sys/net/ipv6 ]] || set_rule ip6tables fd00:ec2::254
