#!/bin/bash
# Defines install_packages REPOSITORY PACKAGE..., for dnf
# It takes them from that folder if it exists, and replaces its shell. dnf waits for its locks by itself.

install_packages() {
  local repository=$1 && shift
  options=()
  [[ ! -e $repository ]] || options=(--disablerepo='*' "--repofrompath=keeladm,$repository" --enablerepo=keeladm --nogpgcheck)
  # The cloud images of RHEL 10 lack these. With no version named, dnf would install those of the newest kernel.
  [[ -e /run/systemd/container ]] || ! hash modprobe 2>/dev/null || modprobe --quiet --dry-run --all br_netfilter nft_compat ||
    set -- "$@" "kernel-modules-extra-$(uname -r)"
  exec dnf "${options[@]}" --quiet --assumeyes --setopt=install_weak_deps=False install "$@"
}
