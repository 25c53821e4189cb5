#!/bin/bash
# Tries a staged part of the runtime, and fits it to the host
# Takes ROOT PART FOLDER PROGRAM RELEASE. It changes nothing outside ROOT.
set -euo pipefail

root=$1 part=$2 folder=$3 program=$1$3/$4 release=$5
refuse() { echo "$*" >&2 && exit 1; }
# A CNI plugin says its version when it is given no command, in the last word of its first line.
version_of() { "$1" 2>&1 </dev/null | sed -n '1s/.* //p' || true; }

said=$("$program" --version 2>&1 </dev/null) || refuse "it does not run here: $said"
case $part in
  containerd)
    [[ $said =~ [\ v]"$release"([^0-9]|$) ]] || refuse "it says that it is $said"
    said=$("$program" config dump 2>&1 >/dev/null) || refuse "it cannot read the host's configuration: ${said##*$'\n'}"
    command=$(systemctl show --property ExecStart --value containerd.service | sed -n 's/.*argv\[\]=\([^;]*\) ;.*/\1/p')
    case ${command%% *} in
      containerd | "$folder/containerd" | '') ;;
      *)
        [[ $command != *' '* ]] || refuse "containerd.service runs \"$command\", whose arguments would be lost"
        dropin=$root/etc/systemd/system/containerd.service.d/zz-keeladm.conf
        printf '# For runtime.version, until destroy.\n[Service]\nExecStart=\nExecStart=%s\n' "$folder/containerd" |
          install -D -m 644 /dev/stdin "$dropin"
        # destroy takes a file in /etc that is newer than keeladm's last change there for one that was edited.
        touch --date @1 "$dropin"
        ;;
    esac
    ;;
  cni-plugins)
    # A network add-on may have put its own build of some of them there.
    own=$(version_of "$folder/bridge")
    for path in "$root$folder"/*; do
      present=$folder/${path##*/}
      [[ ! -x $present || $(version_of "$present") == "$own" ]] || rm -- "$path"
    done
    ;;
esac
