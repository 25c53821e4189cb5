#!/bin/bash
# Defines write_manifests CONFIG

write_manifests() {
  kubeadm init phase etcd local --config "$1" >&2
  kubeadm init phase control-plane all --config "$1" >&2
}
