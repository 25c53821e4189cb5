#!/bin/bash
# Stops a local host's services, and removes its rules and links

set +e # A bare host has none of these.
systemctl stop kubelet containerd keepalived
nft flush ruleset
for link in /sys/class/net/*; do ip link delete "${link##*/}"; done
