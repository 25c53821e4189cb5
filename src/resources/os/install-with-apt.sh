#!/bin/bash
# Defines install_packages REPOSITORY PACKAGE..., for apt
# It takes them from that folder if it exists.
: "${update_failed:?}"

lock_seconds=300

# A new server upgrades itself. apt can wait for dpkg's lock, but not for those of its lists and archives, and dpkg for none.
patiently() {
  until said=$("$@" 2>&1); do
    if [[ ! $said =~ "Could not get lock"|"locked by another process" ]] || ((SECONDS >= lock_seconds)); then
      echo "$said"
      return 1
    fi
    sleep 1
  done
}

install_packages() {
  local repository=$1 && shift
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 LC_ALL=C
  options=(-o DPkg::Options::=--force-confold)
  if [[ -e $repository ]]; then
    echo "deb [trusted=yes] file:$repository ./" >"$repository/sources.list"
    options+=(-o "Dir::Etc::SourceList=$repository/sources.list" -o Dir::Etc::SourceParts=/nonexistent)
    options+=(-o "Dir::State::Lists=$repository/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
  fi
  # An installation may have been cut short.
  patiently dpkg --force-confold --configure --pending || true
  # One source that is down need not be one that matters, so the installation is still tried.
  update=$(patiently apt-get "${options[@]}" -qq -o APT::Update::Error-Mode=any update) || true
  patiently apt-get "${options[@]}" -qqy install --no-install-recommends --no-upgrade --no-remove "$@" || failed=1
  # Debian starts what it installs, and keeladm runs these two under units of its own.
  [[ -v failed ]] || for name; do [[ $name != haproxy && $name != keepalived ]] || systemctl disable --quiet --now "$name"; done
  [[ ! $update ]] || { echo "$update_failed"; tail -n 4 <<<"$update"; }
  [[ ! -v failed ]]
}
