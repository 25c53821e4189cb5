export async function tourVolumes({ project, answers, cinder, nova, neutron, glance, withNoRoom, idOf }) {
  await cinder("types", "GET", "types");
  const newVolume = (what, fields) =>
    cinder(what, "POST", "volumes", { volume: { size: 1, name: "v", metadata: { k: "v" }, ...fields } });
  await newVolume("an unknown type", { volume_type: "tape" });
  for (const [quota, usual] of Object.entries({
    volumes: 10,
    gigabytes: 1000,
    per_volume_gigabytes: -1,
    volumes_ssd: -1,
  }))
    await withNoRoom("volume", quota, usual, () => newVolume(`no room in ${quota}`, { volume_type: "ssd" }));

  const { flavors } = await nova("flavors", "GET", "flavors/detail");
  const { images } = await glance("the next image", "GET", "images?name=debian-next");
  const network_id = idOf(await project.list("networks"), "private");
  const { port } = await neutron("a port", "POST", "ports", { port: { network_id } });
  const root = { boot_index: 0, source_type: "image", uuid: images[0].id, destination_type: "volume" };
  async function boot(what, state, fields) {
    const { server } = await nova(`ordering ${what}`, "POST", "servers", {
      server: {
        name: "s",
        flavorRef: idOf(flavors, "diskless"),
        networks: [{ port: port.id }],
        block_device_mapping_v2: [{ ...root, volume_size: 2, delete_on_termination: true }],
        ...fields,
      },
    });
    answers[what] = await project.awaitServer(server.id, state);
    return answers[what].body.server;
  }
  async function erase({ id, "os-extended-volumes:volumes_attached": attached }) {
    await nova("removing a server", "DELETE", `servers/${id}`);
    await project.awaitServer(id, 404);
    for (const each of attached) await project.awaitVolume(each.id, 404);
  }
  await withNoRoom("volume", "volumes", 10, async () =>
    erase(await boot("a server with no room for its volume", "ERROR")),
  );
  await erase(await boot("a server on a volume in a zone", "ACTIVE", { availability_zone: "b" }));
  // Not before, as Cinder refuses a quota below what is in use.
  const { volume } = await newVolume("a new volume");
  answers["an available volume"] = await project.awaitVolume(volume.id, "available");
  const server = await boot("a server on a volume", "ACTIVE");
  const [{ id }] = server["os-extended-volumes:volumes_attached"];
  await cinder("a boot volume", "GET", `volumes/${id}`);
  await cinder("a page of volumes", "GET", "volumes/detail?limit=2");
  await cinder("quotas", "GET", `os-quota-sets/${project.id}?usage=true`);
  await cinder("removing a volume in use", "DELETE", `volumes/${id}`);
  await erase(server);
  await neutron("removing a port", "DELETE", `ports/${port.id}`);

  await cinder("removing a volume once", "DELETE", `volumes/${volume.id}`);
  answers["a volume that is gone"] = await project.awaitVolume(volume.id, 404);
  await cinder("removing a volume twice", "DELETE", `volumes/${volume.id}`);
}
