#!/bin/bash
# Sets aside what may be the last copy
# Each of these functions takes the occasion, which goes into the name of the copy.
: "${state_dir:?}" "${time_format:?}" "${etcd_data:?}" "${snapshots_dir:?}" "${pki_dir:?}" "${kubernetes_dir:?}"

# Takes WHAT OCCASION COMMAND..., and gives the command the new place as its last argument.
aside() { "${@:3}" "$state_dir/$1-before-$2-$(date -u "$time_format")"; }

# etcd must have stopped.
set_etcd_aside() { [[ ! -e $etcd_data/member ]] || aside etcd "$1" mv "$etcd_data/member"; }

copy_etcd_aside() { aside etcd "$1" cp -a "$etcd_data/member"; }

# Out of the reach of the schedule, which deletes the oldest.
set_snapshots_aside() { [[ ! -e $snapshots_dir ]] || aside snapshots "$1" mv "$snapshots_dir"; }

# A control plane's keys, and with them its manifests.
copy_keys_aside() { [[ -z $(compgen -G "$pki_dir/*.key") ]] || aside keys "$1" cp -a "$kubernetes_dir"; }
