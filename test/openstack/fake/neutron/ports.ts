import { contains, freeAddress } from "./addresses.ts";
import { refuse } from "./store.ts";

export const routerInterface = "network:router_interface";

/** `addressFor` gives a port a host's address, and so with it an address may lie outside its subnet. */
export function ports({ held, find, add, drop }, { addressFor }) {
  function fixedIpsOf({ name, network_id, fixed_ips: [asked = {}] = [] }) {
    const subnets = find("network", network_id).subnets.map((id) => find("subnet", id));
    const fitting = asked.ip_address && subnets.find((each) => contains(each, asked.ip_address));
    if (asked.ip_address && !fitting && !addressFor)
      refuse(400, asked.subnet_id ? "InvalidIpForSubnet" : "InvalidIpForNetwork");
    const subnet = asked.subnet_id ? find("subnet", asked.subnet_id) : fitting || subnets[0];
    if (!subnet) return [];
    const neighbours = held.port.filter((other) => other.network_id === network_id);
    const taken = neighbours.map(({ fixed_ips }) => fixed_ips[0]?.ip_address);
    const ip_address = asked.ip_address ?? addressFor?.(name) ?? freeAddress(subnet, taken);
    if (taken.includes(ip_address)) refuse(409, "IpAddressAlreadyAllocated");
    return [{ subnet_id: subnet.id, ip_address }];
  }

  function addPort(asked) {
    for (const id of asked.security_groups ?? []) find("security_group", id);
    const blank = { name: "", device_id: "", device_owner: "", allowed_address_pairs: [] };
    const security_groups = [held.security_group[0].id];
    return add("port", { ...blank, security_groups, ...asked, fixed_ips: fixedIpsOf({ ...blank, ...asked }) });
  }

  function removePort(id) {
    for (const floatingip of held.floatingip) if (floatingip.port_id === id) floatingip.port_id = null;
    return drop("port", id);
  }

  const routes = {
    "POST ports": ({ body }) => [201, { port: addPort(body.port) }],
    "PUT ports/:id": ({ id, body }) => [200, { port: Object.assign(find("port", id), body.port) }],
    "DELETE ports/:id": ({ id }) => {
      if (find("port", id).device_owner === routerInterface) refuse(409, "ServicePortInUse");
      return removePort(id);
    },
  };
  return { routes, addPort, removePort };
}
