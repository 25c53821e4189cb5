import { printFile } from "../../node/probes.ts";
import { bridgeName } from "../network/pod-network.ts";

const configPath = "/etc/NetworkManager/conf.d/keeladm.conf";

// The names of pods' links are matched by their length too, to spare an owner's veth0 or lxcbr0.
const podLinks = [
  [bridgeName, "veth????????"],
  ["flannel*"],
  ["cali???????????", "tunl0", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali"],
  ["cilium_*", "lxc_health", "lxc????????????"],
].flat();

/** A section of its own, since `unmanaged-devices` would take the place of the owner's list. */
export const networkManagerConfig = `[device-keeladm]
match-device=${podLinks.map((name) => `interface-name:${name}`).join(",")}
managed=0`;

export const networkManagerProbe = `hash NetworkManager && { echo installed; ${printFile(configPath)}; }`;

export const managesPodLinks = (probed: string): boolean => probed !== "" && !probed.endsWith(networkManagerConfig);

const reload = "! systemctl is-active --quiet NetworkManager || systemctl reload NetworkManager";

/** Takes the configuration as its argument. */
export const sparePodLinksScript = `
install -D -m 644 /dev/null ${configPath}
echo "$1" >${configPath}
${reload} || { rm ${configPath}; exit 1; }`;

export const restoreNetworkManagerScript = `
[[ ! -e ${configPath} ]] || { rm ${configPath}; ${reload}; }`;
