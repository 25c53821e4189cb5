#!/bin/bash
# Prints each file that is not as its copy: its path, its text and the copy's. It starts no process.
: "${node_record:?}" "${baseline_dir:?}" "${baseline_files[@]:?}"

[[ -e $node_record ]] && for path in "${baseline_files[@]}"; do
  text='' copy=''
  IFS= read -r -d '' text <"$path"
  IFS= read -r -d '' copy <"$baseline_dir/${path##*/}"
  [[ $text == "$copy" ]] || printf '\036%s\037%s\037%s\037' "$path" "$text" "$copy"
done
