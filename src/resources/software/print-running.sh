#!/bin/bash
# Prints what the kubelet and containerd run now, as lines of a name and a value.
# A program is asked for its version only if it is not the one whose version the baseline has, since that is slow.
: "${node_record:?}" "${saved_version:?}" "${kubelet_flags:?}"

# Asking systemd would start a process.
find_pid() {
  local list name
  for list in /sys/fs/cgroup/{,systemd/}system.slice/"$1".service/cgroup.procs; do
    [[ -e $list ]] || continue
    while read -r pid; do
      read -r name <"/proc/$pid/comm" && [[ $name == "$1" ]] && return
    done <"$list"
  done
  return 1
}

if [[ -e $node_record ]] && hash kubelet; then
  program=${BASH_CMDS[kubelet]} signature='' version=''
  read -r signature version <"$saved_version"
  [[ $version && $signature == "$(stat -Lc %i-%Y-%s "$program")" ]] || version=$("$program" --version)
  echo "installed $version"
  if find_pid kubelet; then
    [[ /proc/$pid/exe -ef $program ]] || version=$("/proc/$pid/exe" --version)
    echo "kubelet $version"
    mapfile -d '' words <"/proc/$pid/cmdline" && printf 'word %s\n' "${words[@]}"
    read -r text <"$kubelet_flags" && echo "flags $text"
  fi
  if hash containerd && find_pid containerd && ! [[ /proc/$pid/exe -ef ${BASH_CMDS[containerd]} ]]; then
    echo "containerd $("/proc/$pid/exe" --version)"
  fi
fi
