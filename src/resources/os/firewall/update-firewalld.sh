#!/bin/bash
# Brings the running firewalld in line with its files
# Takes `change` or `reload`, and on each line of input a policy and one of its rules.
set -euo pipefail
: "${policies[@]:?}" "${firewalld_due:?}"

wanted=$(cat)
change_policies() {
  local policy live own other verb rules
  for policy in "${policies[@]}"; do
    live=$(firewall-cmd --policy="$policy" --list-rich-rules 2>/dev/null) || return
    own=$(sed -n "s/^$policy //p" <<<"$wanted")
    for verb in add remove; do
      mapfile -t rules < <(only_in "$own" "$live" | sed -n "s/^rule/--$verb-rich-rule=&/p")
      ((${#rules[@]} == 0)) || firewall-cmd --quiet --policy="$policy" "${rules[@]}" || return
      other=$own
      own=$live
      live=$other
    done
  done
}
# A reload refuses new connections while it lasts, so nodes come and go without one.
if [[ $1 == reload ]] || ! change_policies; then reload; fi
rm -f "$firewalld_due"
