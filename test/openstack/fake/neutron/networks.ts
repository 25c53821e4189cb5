import { remove } from "../answers.ts";
import { contains, overlap, usualLayout } from "./addresses.ts";
import { refuse } from "./store.ts";

/** Networks and their subnets, which are all IPv4. */
export function networks({ held, find, add, drop }) {
  const addNetwork = (fields) => add("network", { name: "", "router:external": false, subnets: [], ...fields });

  function addSubnet(asked) {
    const { subnets } = find("network", asked.network_id);
    if (subnets.some((id) => overlap(find("subnet", id).cidr, asked.cidr))) refuse(400, "InvalidInput");
    const fields = { name: "", dns_nameservers: [], ...usualLayout(asked.cidr), ...asked };
    if (!fields.allocation_pools.every(({ start, end }) => contains(fields, start) && contains(fields, end)))
      refuse(400, "OutOfBoundsAllocationPool");
    const subnet = add("subnet", fields);
    subnets.push(subnet.id);
    return subnet;
  }

  const routes = {
    "POST networks": ({ body }) => [201, { network: addNetwork(body.network) }],
    "DELETE networks/:id": ({ id }) => {
      if (held.port.some(({ network_id }) => network_id === id)) refuse(409, "NetworkInUse");
      for (const subnet of find("network", id).subnets) drop("subnet", subnet);
      return drop("network", id);
    },
    "POST subnets": ({ body }) => [201, { subnet: addSubnet(body.subnet) }],
    "PUT subnets/:id": ({ id, body }) => [200, { subnet: Object.assign(find("subnet", id), body.subnet) }],
    "DELETE subnets/:id": ({ id }) => {
      if (held.port.some(({ fixed_ips }) => fixed_ips[0]?.subnet_id === id)) refuse(409, "SubnetInUse");
      remove(find("network", find("subnet", id).network_id).subnets, id);
      return drop("subnet", id);
    },
  };
  return { routes, addNetwork, addSubnet };
}
