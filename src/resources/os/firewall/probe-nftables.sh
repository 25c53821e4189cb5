#!/bin/bash
# Prints the tables of nftables

# shellcheck disable=SC2154,SC2086 # The probes of iptables set $listed, and $table is a family and a name.
while read -r word first second _; do
  case "$word $first" in
    "table "*) table="$first $second"; echo "found $table" ;;
    chain*) chain=$first ;;
    "type filter") case "$table $chain" in
      *" kube-proxy "* | *" keeladm-policy "* | *" firewalld "* | *" calico "* | *" mangle "[A-Z]* | *" raw "[A-Z]* | *" security "[A-Z]*) ;;
      ip*" "* | inet" "*) [[ $table == *" filter" && $chain == [A-Z]* && $listed == *" ${table% *} "* ]] ||
        { nft --handle --terse list table $table; table=; } ;;
    esac ;;
  esac
done < <(nft list chains)
