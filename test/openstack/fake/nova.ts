import { randomUUID } from "node:crypto";
import { exceeds, page, Refusal, remove, sum } from "./answers.ts";
import { volumeTypeOf } from "./cinder.ts";

function refuse(code, key, message) {
  throw new Refusal(code, { [key]: { code, message } });
}

const flavors = Object.entries({
  small: {},
  large: { vcpus: 2, ram: 1024 },
  unplaceable: {},
  diskless: { disk: 0 },
}).map(([name, size]) => ({ id: randomUUID(), name, vcpus: 1, ram: 512, disk: 1, ...size }));
const zones = ["a", "b"];

const minorOf = (headers) => Number(headers["openstack-api-version"]?.split(".")[1] ?? 1);
const deviceKeys = "boot_index source_type uuid destination_type volume_size delete_on_termination".split(" ");

/** The volume that a server is to boot from, if any. Nova makes these checks in this order. */
function rootVolumeOf({ block_device_mapping_v2: devices = [], imageRef }, flavor, minor) {
  const known = minor >= 67 ? [...deviceKeys, "volume_type"] : deviceKeys;
  const unknown = devices.flatMap(Object.keys).find((key) => !known.includes(key));
  if (unknown) refuse(400, "badRequest", `Additional properties are not allowed ('${unknown}' was unexpected)`);
  const root = devices.find(({ boot_index, destination_type }) => boot_index === 0 && destination_type === "volume");
  if (!root && !imageRef) refuse(400, "badRequest", "Missing imageRef attribute");
  if (!root && flavor.disk === 0)
    refuse(403, "forbidden", "Only volume-backed servers are allowed for flavors with zero disk.");
  if (root && !root.volume_size) refuse(400, "badRequest", "An image for a volume needs a non-zero size");
  if (root?.volume_type && !volumeTypeOf(root.volume_type))
    refuse(400, "badRequest", `Volume type ${root.volume_type} could not be found.`);
  return root;
}

/** A server changes its state when it is next read, and so no test waits. `boot` and `erase` give it a guest. */
export function nova({ boot, erase }, ports, storage) {
  const [servers, groups] = [[], []];
  const limits = { instances: 10, cores: 20, ram: 51_200, server_groups: 10 };
  /** What each server's next read brings. */
  const pending = new Map();
  const find = (items, id) =>
    items.find((item) => item.id === id) ?? refuse(404, "itemNotFound", `${id} could not be found.`);

  const usageOf = (all) => ({
    instances: all.length,
    cores: sum(all, ({ flavor }) => flavor.vcpus),
    ram: sum(all, ({ flavor }) => flavor.ram),
  });
  const fail = (server, message) => Object.assign(server, { status: "ERROR", fault: { code: 500, message } });

  function attachRoot(server, { uuid, volume_size: size, volume_type, delete_on_termination = false }) {
    const attached = { status: "in-use", attachments: [{ server_id: server.id }] };
    const { id } = storage.add({ name: "", size, volume_type, volume_image_metadata: { image_id: uuid }, ...attached });
    server["os-extended-volumes:volumes_attached"].push({ id, delete_on_termination });
  }

  function create({ server: asked, "os:scheduler_hints": hints }, minor) {
    const flavor = find(flavors, asked.flavorRef);
    const root = rootVolumeOf(asked, flavor, minor);
    const [{ port: portId }] = asked.networks;
    const port =
      ports.find(({ id }) => id === portId) ?? refuse(400, "badRequest", `Port id ${portId} could not be found.`);
    const { name, metadata = {}, tags = [], availability_zone: zone = zones[0] } = asked;
    if (!zones.includes(zone)) refuse(400, "badRequest", "The requested availability zone is not available");
    if (port.device_id) refuse(409, "conflictingRequest", `Port ${portId} is still in use.`);
    const server = {
      id: randomUUID(),
      name,
      metadata,
      tags,
      status: "BUILD",
      flavor: { original_name: flavor.name, vcpus: flavor.vcpus, ram: flavor.ram, disk: flavor.disk },
      image: root ? "" : { id: asked.imageRef },
      "OS-EXT-STS:task_state": null,
      "OS-EXT-AZ:availability_zone": asked.availability_zone ?? "",
      "os-extended-volumes:volumes_attached": [],
    };
    for (const [quota, amount] of Object.entries(usageOf([...servers, server])))
      if (exceeds(amount, limits[quota])) refuse(403, "forbidden", `Quota exceeded for ${quota}`);
    servers.push(server);
    pending.set(server, async () => {
      if (flavor.name === "unplaceable") return fail(server, "No valid host was found. ");
      try {
        if (root) attachRoot(server, root);
      } catch (error) {
        return fail(server, `Build of instance ${server.id} aborted: ${error.answer[1].overLimit.message}`);
      }
      Object.assign(port, { device_id: server.id, device_owner: `compute:${zone}` });
      groups.find(({ id }) => id === hints?.group)?.members.push(server.id);
      await boot?.(name, atob(asked.user_data ?? ""));
      return Object.assign(server, { status: "ACTIVE", "OS-EXT-AZ:availability_zone": zone });
    });
    return [202, { server: { id: server.id, adminPass: "an-admin-password" } }];
  }

  const routes = {
    "GET flavors/detail": ({ url }) => page("flavors", flavors, url),
    "GET os-availability-zone": () => [
      200,
      { availabilityZoneInfo: zones.map((zoneName) => ({ zoneName, zoneState: { available: true } })) },
    ],
    "GET limits": () => {
      const used = usageOf(servers);
      const absolute = {
        totalInstancesUsed: used.instances,
        totalCoresUsed: used.cores,
        totalRAMUsed: used.ram,
        totalServerGroupsUsed: groups.length,
        maxTotalInstances: limits.instances,
        maxTotalCores: limits.cores,
        maxTotalRAMSize: limits.ram,
        maxServerGroups: limits.server_groups,
      };
      return [200, { limits: { absolute } }];
    },
    "GET servers/detail": ({ url, headers }) => {
      const tag = headers["openstack-api-version"] && url.searchParams.get("tags");
      return page(
        "servers",
        servers.filter(({ tags }) => !tag || tags.includes(tag)).map((server) => ({ ...server, fault: undefined })),
        url,
      );
    },
    "POST servers": ({ body, headers }) => create(body, minorOf(headers)),
    "GET servers/:id": async ({ id }) => {
      const server = find(servers, id);
      const change = pending.get(server);
      pending.delete(server);
      await change?.();
      return [200, { server: find(servers, id) }];
    },
    "DELETE servers/:id": ({ id }) => {
      const server = Object.assign(find(servers, id), { "OS-EXT-STS:task_state": "deleting" });
      pending.set(server, async () => {
        await erase?.(server.name);
        for (const port of ports) if (port.device_id === id) Object.assign(port, { device_id: "", device_owner: "" });
        for (const group of groups) group.members = group.members.filter((member) => member !== id);
        storage.release(server);
        remove(servers, server);
      });
      return [204];
    },
    "POST servers/:id/action": ({ id, body }) => {
      find(servers, id).status = "os-start" in body ? "ACTIVE" : "SHUTOFF";
      return [202];
    },
    "PUT servers/:id/metadata/:key": ({ id, body }) => {
      Object.assign(find(servers, id).metadata, body.meta);
      return [200, body];
    },
    "DELETE servers/:id/metadata/:key": ({ id, key }) => {
      delete find(servers, id).metadata[key];
      return [204];
    },
    "GET os-server-groups": () => [200, { server_groups: groups }],
    "POST os-server-groups": ({ body }) => {
      if (exceeds(groups.length + 1, limits.server_groups))
        refuse(403, "forbidden", "Quota exceeded, too many server groups.");
      groups.push({ id: randomUUID(), members: [], ...body.server_group });
      return [200, { server_group: groups.at(-1) }];
    },
    "DELETE os-server-groups/:id": ({ id }) => remove(groups, find(groups, id)),
  };
  return { routes, limits, servers };
}
