import { randomUUID } from "node:crypto";
import { page, Refusal, remove } from "./answers.ts";

function refuse(code, key, message) {
  throw new Refusal(code, { [key]: { code, message } });
}

const flavors = Object.entries({ small: 1, unplaceable: 1, diskless: 0 }).map(([name, disk]) => ({
  id: randomUUID(),
  name,
  vcpus: 1,
  ram: 512,
  disk,
}));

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
  if (root?.volume_type && root.volume_type !== "ssd")
    refuse(400, "badRequest", `Volume type ${root.volume_type} could not be found.`);
  return root;
}

/** A server changes its state when it is next read, and so no test waits. `boot` and `erase` give it a guest. */
export function nova({ boot, erase }, ports) {
  const [servers, groups, volumes] = [[], [], []];
  /** What each server's next read brings. */
  const pending = new Map();
  const find = (items, id) =>
    items.find((item) => item.id === id) ?? refuse(404, "itemNotFound", `${id} could not be found.`);

  function create({ server: asked, "os:scheduler_hints": hints }, minor) {
    const root = rootVolumeOf(asked, find(flavors, asked.flavorRef), minor);
    const [{ port: portId }] = asked.networks;
    const port =
      ports.find(({ id }) => id === portId) ?? refuse(400, "badRequest", `Port id ${portId} could not be found.`);
    if (asked.availability_zone) refuse(400, "badRequest", "The requested availability zone is not available");
    if (port.device_id) refuse(409, "conflictingRequest", `Port ${portId} is still in use.`);
    if (servers.length >= 10) refuse(403, "forbidden", "Quota exceeded for instances");
    const { name, metadata = {}, tags = [] } = asked;
    const server = { id: randomUUID(), name, metadata, tags, status: "BUILD", "OS-EXT-STS:task_state": null };
    servers.push(server);
    pending.set(server, async () => {
      if (find(flavors, asked.flavorRef).name === "unplaceable")
        return Object.assign(server, { status: "ERROR", fault: { code: 500, message: "No valid host was found. " } });
      port.device_id = server.id;
      if (root) volumes.push({ ...root, server });
      groups.find(({ id }) => id === hints?.group)?.members.push(server.id);
      await boot?.(name, atob(asked.user_data ?? ""));
      server.status = "ACTIVE";
    });
    return [202, { server: { id: server.id, adminPass: "an-admin-password" } }];
  }

  const routes = {
    "GET flavors/detail": ({ url }) => page("flavors", flavors, url),
    "GET limits": () => {
      const used = {
        totalInstancesUsed: servers.length,
        totalCoresUsed: servers.length,
        totalRAMUsed: servers.length * 512,
      };
      const most = { maxTotalInstances: 10, maxTotalCores: 20, maxTotalRAMSize: 51_200, maxServerGroups: 10 };
      return [200, { limits: { absolute: { ...used, ...most, totalServerGroupsUsed: groups.length } } }];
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
        for (const port of ports) if (port.device_id === id) port.device_id = "";
        for (const group of groups) group.members = group.members.filter((member) => member !== id);
        const volume = volumes.find((each) => each.server === server);
        if (volume?.delete_on_termination) remove(volumes, volume);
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
      groups.push({ id: randomUUID(), members: [], ...body.server_group });
      return [200, { server_group: groups.at(-1) }];
    },
    "DELETE os-server-groups/:id": ({ id }) => remove(groups, find(groups, id)),
  };
  return { routes, servers, volumes };
}
