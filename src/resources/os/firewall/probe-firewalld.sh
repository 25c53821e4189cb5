#!/bin/bash
# Prints firewalld's state, and keeladm's files for it
: "${firewalld_due:?}" "${firewalld_files[@]:?}"

if hash firewall-cmd; then
  systemctl is-active firewalld
  [[ -e $firewalld_due ]] || for path in "${firewalld_files[@]}"; do
    [[ -e $path ]] && { read -r -d "" text <"$path"; echo "$text"; }
  done
fi
