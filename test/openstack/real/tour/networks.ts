export async function tourNetworks({ project, neutron, withNoRoom, idOf }) {
  const make = async (what, kind, fields) => (await neutron(what, "POST", `${kind}s`, { [kind]: fields }))[kind];
  const networks = await project.list("networks");
  const outside = { network_id: idOf(networks, "public") };
  const named = { name: "n", description: "d" };

  const network = await make("a new network", "network", named);
  const range = { ...named, network_id: network.id, ip_version: 4, cidr: "10.70.0.0/24" };
  const pools = (prefix) => ({ allocation_pools: [{ start: `${prefix}.10`, end: `${prefix}.200` }] });
  await make("a pool outside its subnet", "subnet", { ...range, ...pools("10.71.0") });
  const subnet = await make("a new subnet", "subnet", {
    ...range,
    ...pools("10.70.0"),
    dns_nameservers: ["10.70.0.5"],
  });
  await make("the same range", "subnet", range);
  await neutron("a changed subnet", "PUT", `subnets/${subnet.id}`, { subnet: { dns_nameservers: [] } });

  await make("a gateway that is not external", "router", { external_gateway_info: { network_id: network.id } });
  const router = await make("a new router", "router", { ...named, external_gateway_info: outside });
  const gateway = (what, info) =>
    neutron(what, "PUT", `routers/${router.id}`, { router: { external_gateway_info: info } });
  const link = (what, verb) =>
    neutron(what, "PUT", `routers/${router.id}/${verb}_router_interface`, { subnet_id: subnet.id });
  const newPort = (what, fields) => make(what, "port", { network_id: network.id, ...fields });
  const port = await newPort("a port on a subnet", { fixed_ips: [{ subnet_id: subnet.id }] });
  await newPort("an address outside the network", { fixed_ips: [{ ip_address: "10.71.0.9" }] });
  await newPort("an address outside the subnet", { fixed_ips: [{ subnet_id: subnet.id, ip_address: "10.71.0.9" }] });
  const float = (what) => make(what, "floatingip", { floating_network_id: outside.network_id, port_id: port.id });

  await float("a floating IP with no interface");
  const { port_id } = await link("a new interface", "add");
  await link("the same interface", "add");
  await gateway("clearing a gateway", {});
  await float("a floating IP with no gateway");
  await gateway("setting a gateway", outside);
  const floatingip = await float("a floating IP with a route");
  await float("a second floating IP on one port");
  for (const path of ["networks", "subnets", "routers", "ports"]) await neutron(path, "GET", path);
  await neutron("quotas", "GET", `quotas/${project.id}/details`);
  for (const [kind, [usual, fields]] of Object.entries({
    network: [100, named],
    subnet: [100, { ...range, cidr: "10.72.0.0/24" }],
    router: [10, named],
    port: [500, { network_id: network.id }],
    floatingip: [50, { floating_network_id: outside.network_id }],
  }))
    await withNoRoom("network", kind, usual, () => make(`one ${kind} too many`, kind, fields));

  await gateway("clearing a gateway in use", {});
  await link("removing an interface in use", "remove");
  await neutron("removing an interface's port", "DELETE", `ports/${port_id}`);
  const all = { routers: router, subnets: subnet, networks: network };
  for (const [path, { id }] of Object.entries(all)) await neutron(`removing ${path} in use`, "DELETE", `${path}/${id}`);
  await neutron("removing a floating IP", "DELETE", `floatingips/${floatingip.id}`);
  await neutron("removing a port", "DELETE", `ports/${port.id}`);
  await neutron("removing a network with only an interface", "DELETE", `networks/${network.id}`);
  for (const time of ["once", "twice"]) await link(`removing an interface ${time}`, "remove");
  const second = await make("a second subnet", "subnet", { ...range, cidr: "10.72.0.0/24" });
  for (const [path, { id }] of Object.entries(all))
    for (const time of ["once", "twice"]) await neutron(`removing ${path} ${time}`, "DELETE", `${path}/${id}`);
  await neutron("removing a subnet that went with its network", "DELETE", `subnets/${second.id}`);
  await link("removing an interface of a router that is gone", "remove");
}
