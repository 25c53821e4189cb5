#!/bin/bash
# Runs nft without loading any set
# nft loads every table's sets before it changes a rule, and crashes on those of a newer nft, as kube-proxy's may be. It
# loads nothing in a transaction that flushes a family, and nearly no host has a table for ARP.

blind_nft() {
  tables=$(nft list chains)
  [[ $tables != *"table arp "* ]] || { echo "nft crashes on the rules of kube-proxy's newer one; upgrade nftables" >&2; exit 1; }
  { echo "flush ruleset arp"; cat; } | nft -f -
}
