#!/bin/bash
# Prints the parts of the runtime that keeladm installed, as lines of a part, its folder and words with its version.
# Each of the places is a part, a folder and a program. Only a program whose receipt names no release is started.
: "${part_places[@]:?}" "${receipts_dir:?}" "${stamp_path:?}" "${settings_dir:?}" "${unit_path:?}" "${unit_mark:?}"
: "${containerd_path:?}"

print_own_parts() {
  local -A signatures made
  local paths=() place part folder program path signature born changed since until first last receipt release
  for place in "${part_places[@]}"; do
    read -r part folder program <<<"$place"
    [[ ! -f $folder/$program ]] || paths+=("$folder/$program")
  done
  ((${#paths[@]})) || return
  while read -r path signature born changed; do
    signatures[$path]=$signature
    # Not every file system knows when a file was made.
    [[ $born == [1-9]* ]] && made[$path]=$born || made[$path]=$changed
  done < <(stat -c '%n %s-%Y %W %Z' "${paths[@]}" "$stamp_path" "$settings_dir" "$unit_path")

  # keeladm 0.1 left no receipts. It installed after stamping a host, and before giving it settings. Those two go with
  # the cluster, but where it installed containerd, that came first and its unit last, and they stay.
  since=${made[$stamp_path]:-} until=${made[$settings_dir]:-0}
  if [[ -f $unit_path && $(<"$unit_path") == *"$unit_mark"* ]]; then
    first=${made[$containerd_path]:-0} last=${made[$unit_path]}
    if ((last < since && first <= last && last - first < 3600)); then since=$first until=$last; fi
  fi
  for place in "${part_places[@]}"; do
    read -r part folder program <<<"$place"
    path=$folder/$program receipt='' release=''
    [[ -f $path ]] || continue
    [[ ! -e $receipts_dir/$part ]] || read -r receipt release <"$receipts_dir/$part"
    if [[ $receipt != "${signatures[$path]}" ]]; then
      release=''
      # Nobody else has a Node in keeladm's folder.
      if [[ $part != node ]]; then
        [[ -z $receipt && $since ]] || continue
        ((since <= made[$path] && made[$path] <= until)) || continue
      fi
    fi
    [[ $release ]] || release=$("$path" --version 2>&1 </dev/null)
    echo "$part $folder ${release%%$'\n'*}"
  done
}
print_own_parts
