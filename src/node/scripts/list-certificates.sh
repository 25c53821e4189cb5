#!/bin/bash
# Lists the certificates
: "${pki_dir:?}" "${kubernetes_dir:?}" "${kubelet_certificate:?}" "${ca_copy:?}"

# Every path is a pattern, so that one which is missing is left out.
shopt -s nullglob
awk '
  { sub(/\r$/, "") }
  /client-certificate-data:/ { print FILENAME, "pem", $2 }
  /END CERTIFICATE/ && inside { print ""; inside = 0 }
  inside { printf "%s", $0 }
  /BEGIN CERTIFICATE/ { printf "%s der ", FILENAME; inside = 1 }
' /dev/null "$pki_dir"/{,etcd/}*.crt "$kubernetes_dir"/{admin,controller-manager,scheduler}.con[f] \
  "${kubelet_certificate%m}"[m] "${ca_copy%t}"[t]
