#!/bin/bash
# Defines put_back PATTERN
# It forgets what it has put back. A file in /etc that someone has changed since is left beside the original.
: "${originals_dir:?}" "${kept_dir:?}" "${absent_dir:?}" "${last_change:?}"

put_back() {
  local kept path
  while IFS= read -r -d '' kept; do
    path=${kept#"$originals_dir"/*/} && path=/$path
    # shellcheck disable=SC2053 # It is a pattern.
    [[ $path == $1 ]] || continue
    [[ $path != /etc/* || ! -e $last_change || ! $path -nt $last_change ]] || cp -aT -- "$path" "$path.keeladm-edited"
    if [[ $kept == "$absent_dir"/* ]]; then rm -f -- "$path"; else mkdir -p "${path%/*}" && cp -aT --remove-destination -- "$kept" "$path"; fi
    rm -- "$kept"
    [[ ${path%/*} != *.service.d ]] || rmdir -- "${path%/*}" 2>/dev/null || true
  done < <(find "$kept_dir" "$absent_dir" ! -type d -print0 2>/dev/null)
}
