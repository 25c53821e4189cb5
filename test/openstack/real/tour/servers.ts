export async function tourServers({ project, answers, nova, neutron, glance, withNoRoom, idOf }) {
  const { flavors } = await nova("flavors", "GET", "flavors/detail");
  const { images } = await glance("images", "GET", "images?name=debian");
  const { networks } = await neutron("networks", "GET", "networks");
  await glance("an image by id", "GET", `images?id=${images[0].id}`);
  await nova("zones", "GET", "os-availability-zone");
  await nova("limits", "GET", "limits");

  const { security_group: group } = await neutron("a new group", "POST", "security-groups", {
    security_group: { name: "g" },
  });
  const rule = {
    security_group_rule: { security_group_id: group.id, direction: "ingress", ethertype: "IPv4", description: "d" },
  };
  const { security_group_rule: made } = await neutron("a new rule", "POST", "security-group-rules", rule);
  await neutron("the same rule", "POST", "security-group-rules", rule);
  const newPort = (what, network, fields) =>
    neutron(what, "POST", "ports", {
      port: { name: "p", network_id: idOf(networks, network), security_groups: [group.id], ...fields },
    });
  const [{ port }, { port: cutOff }] = [
    await newPort("a new port", "private"),
    await newPort("a port with no router", "island"),
  ];
  await newPort("the same address", "private", { fixed_ips: port.fixed_ips });
  await neutron("a changed port", "PUT", `ports/${port.id}`, {
    port: { allowed_address_pairs: [{ ip_address: "10.244.0.0/16" }] },
  });
  const floating = ({ id }) => ({ floatingip: { floating_network_id: idOf(networks, "public"), port_id: id } });
  await neutron("a floating IP with no router", "POST", "floatingips", floating(cutOff));
  const { floatingip } = await neutron("a new floating IP", "POST", "floatingips", floating(port));
  await neutron("a changed floating IP", "PUT", `floatingips/${floatingip.id}`, { floatingip: { port_id: null } });
  // Each page holds all that there is, as the clouds sort differently.
  for (const [path, limit] of Object.entries({ ports: 3, floatingips: 1, "security-groups": 2 }))
    await neutron(`a page of ${path}`, "GET", `${path}?limit=${limit}`);
  await neutron("removing a group in use", "DELETE", `security-groups/${group.id}`);

  const { server_group } = await nova("a new server group", "POST", "os-server-groups", {
    server_group: { name: "s", policy: "soft-anti-affinity" },
  });
  await withNoRoom("compute", "server_groups", 10, () =>
    nova("one server group too many", "POST", "os-server-groups", { server_group: { name: "s", policy: "affinity" } }),
  );
  await nova("server groups", "GET", "os-server-groups");
  const newServer = (what, flavor, { id }, fields) =>
    nova(what, "POST", "servers", {
      server: {
        name: "s",
        flavorRef: idOf(flavors, flavor),
        imageRef: images[0].id,
        networks: [{ port: id }],
        tags: ["t"],
        ...fields,
      },
    });
  await newServer("a server in no zone", "small", port, { availability_zone: "nowhere" });
  await newServer("a server with no disk", "diskless", port);
  const volume = { boot_index: 0, source_type: "image", uuid: images[0].id, destination_type: "volume" };
  for (const [what, fields] of [
    ["a volume with no size", {}],
    ["a volume's type before 2.67", { volume_size: 1, volume_type: "ssd" }],
  ])
    await newServer(what, "diskless", port, {
      imageRef: undefined,
      block_device_mapping_v2: [{ ...volume, ...fields }],
    });
  for (const [quota, usual] of Object.entries({ instances: 10, cores: 20, ram: 51_200 }))
    await withNoRoom("compute", quota, usual, () => newServer(`no room in ${quota}`, "large", port));
  const { server } = await newServer("a new server", "large", port, { availability_zone: "a" });
  answers["an active server"] = await project.awaitServer(server.id, "ACTIVE");
  await newServer("a second server on one port", "small", port);
  const { server: failing } = await newServer("a server with no host", "unplaceable", cutOff);
  answers["a server in ERROR"] = await project.awaitServer(failing.id, "ERROR");
  await nova("new metadata", "PUT", `servers/${server.id}/metadata/k`, { meta: { k: "v" } });
  await nova("removing metadata", "DELETE", `servers/${server.id}/metadata/k`);
  await nova("stopping a server", "POST", `servers/${server.id}/action`, { "os-stop": null });
  await project.awaitServer(server.id, "SHUTOFF");
  for (const { id } of [failing, server]) {
    await nova("a page of servers", "GET", "servers/detail?tags=t&limit=1");
    await nova("removing a server", "DELETE", `servers/${id}`);
    answers["a server that is gone"] = await project.awaitServer(id, 404);
  }

  const removals = { "security-group-rules": made, floatingips: floatingip, ports: port };
  await neutron("removing a port", "DELETE", `ports/${cutOff.id}`);
  for (const [path, { id }] of Object.entries({ ...removals, "security-groups": group }))
    for (const time of ["once", "twice"]) await neutron(`removing ${path} ${time}`, "DELETE", `${path}/${id}`);
  for (const time of ["once", "twice"])
    await nova(`removing a server group ${time}`, "DELETE", `os-server-groups/${server_group.id}`);
}
