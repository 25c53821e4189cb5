#!/bin/bash
# Defines reload, and only_in
# A reload forgets what the owner has changed without --permanent, which may be what lets SSH in. So that is done again.

trap '' HUP PIPE

settings() {
  for kind in zone policy; do
    # Before 0.9 there are no policies, and its rules must still come out.
    { firewall-cmd "--list-all-${kind/y/ie}s" || [[ $kind == policy ]]; } | while IFS= read -r line; do
      case $line in
        [![:space:]]*) place=--$kind=${line%% *} ;;
        $'\t'rule*) echo "$place rich-rule=${line:1}" ;;
        $'\t'port=*) echo "$place forward-port=${line:1}" ;;
        "  masquerade: yes" | "  forward: yes") key=${line%:*}; echo "$place ${key:2}" ;;
        *) [[ ! $line =~ ^\ \ (interface|source|service|port|protocol|source-port|icmp-block)s:(.*) ]] ||
          for value in ${BASH_REMATCH[2]}; do echo "$place ${BASH_REMATCH[1]}=$value"; done ;;
      esac
    done
  done | sed '/^--[a-z]*=keeladm-/d'
}

only_in() { grep -vxFf <(echo "$2") <<<"$1" || true; }

reload() {
  # With a file that it cannot read, firewalld would come back with its stock rules, or with none of that zone.
  firewall-cmd --check-config >&2 || { echo "firewalld cannot be reloaded until its files are repaired" >&2; exit 1; }
  before=$(settings)
  firewall-cmd --reload >&2
  after=$(settings)
  only_in "$after" "$before" | while read -r place setting; do firewall-cmd --quiet "$place" "--remove-$setting" || true; done
  only_in "$before" "$after" | while read -r place setting; do firewall-cmd --quiet "$place" "--add-$setting" || true; done
}
