/** Installs its arguments, from `$repository` if that exists. dnf waits for its locks by itself. */
export const rhelInstallScript = `
options=()
[[ ! -e $repository ]] || options=(--disablerepo='*' --repofrompath=keeladm,$repository --enablerepo=keeladm --nogpgcheck)
# The cloud images of RHEL 10 lack these. With no version named, dnf would install those of the newest kernel.
[[ -e /run/systemd/container ]] || ! hash modprobe 2>/dev/null || modprobe --quiet --dry-run --all br_netfilter nft_compat ||
  set -- "$@" "kernel-modules-extra-$(uname -r)"
dnf "\${options[@]}" --quiet --assumeyes --setopt=install_weak_deps=False install "$@"`;
