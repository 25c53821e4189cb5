#!/bin/bash
# Defines restore_originals
# It gives a host that has left its cluster its own containerd and kubelet back, and is safe to run twice.
: "${containerd_unit_path:?}" "${containerd_unit_sha256:?}" "${originals_dir:?}" "${kept_dir:?}" "${absent_dir:?}"
: "${kubelet_found:?}" "${kubelet_enabled:?}" "${kubelet_started:?}"

restore_originals() {
  # A containerd that runs under keeladm's unit is stopped, unless a Docker has come to run on it.
  if [[ -f $containerd_unit_path && $(sha256sum <"$containerd_unit_path") == "$containerd_unit_sha256"* ]]; then
    systemctl is-active --quiet docker.service || systemctl disable --quiet --now containerd.service
  fi
  if [[ -d $originals_dir ]]; then
    [[ ! -e $kubelet_found ]] || systemctl disable --quiet --now kubelet.service || true
    put_back '*'
    systemctl daemon-reload
    # The second is there if keeladm's containerd took over from the host's.
    for changed in {"$kept_dir","$absent_dir"}/{etc/containerd,opt/keeladm/installed}; do
      if [[ -e $changed ]]; then
        systemctl try-restart containerd.service || true
        break
      fi
    done
    [[ ! -e $kubelet_enabled ]] || systemctl enable --quiet kubelet.service || true
    [[ ! -e $kubelet_started ]] || systemctl start --no-block kubelet.service || true
    rm -rf "$originals_dir"
  fi
}
