#!/bin/bash
# Defines take PROGRAM VERSION
# It keeps the program if it is of that line of etcd and can bump a revision.
: "${restorer:?}"

take() {
  [[ $("$1" version 2>&1) == *"version: ${2%.*}."* && $("$1" snapshot restore --help 2>&1) == *--bump-revision* ]] || return
  [[ $1 -ef $restorer ]] || install -D "$1" "$restorer"
} </dev/null
