import { randomUUID } from "node:crypto";
import { exceeds, page, Refusal, remove, sum } from "./answers.ts";

function refuse(code, key, message) {
  throw new Refusal(code, { [key]: { code, message } });
}

const defaultType = "__DEFAULT__";
export const volumeTypes = ["ssd", defaultType].map((name) => ({ id: randomUUID(), name }));
export const volumeTypeOf = (wanted = defaultType) => volumeTypes.find(({ id, name }) => [id, name].includes(wanted));

/** A volume changes its state when it is next read, singly or in a list. */
export function cinder() {
  const volumes = [];
  const limits = { volumes: 10, gigabytes: 1000, per_volume_gigabytes: -1 };
  for (const { name } of volumeTypes) Object.assign(limits, { [`volumes_${name}`]: -1, [`gigabytes_${name}`]: -1 });
  const find = (id) =>
    volumes.find((volume) => volume.id === id) ?? refuse(404, "itemNotFound", `Volume ${id} could not be found.`);

  function usageOf(all, quota) {
    const [, unit, type] = /^(volumes|gigabytes)(?:_(.+))?$/.exec(quota) ?? [];
    const counted = unit ? all.filter(({ volume_type }) => !type || volume_type === type) : [];
    return unit === "volumes" ? counted.length : sum(counted, ({ size }) => size);
  }

  function add({ volume_type: wanted, ...fields }) {
    const type = volumeTypeOf(wanted) ?? refuse(404, "itemNotFound", `Volume type ${wanted} could not be found.`);
    const blank = { name: null, status: "creating", metadata: {}, attachments: [] };
    const volume = { id: randomUUID(), ...blank, ...fields, volume_type: type.name };
    if (exceeds(volume.size, limits.per_volume_gigabytes))
      refuse(413, "overLimit", `VolumeSizeExceedsLimit: Requested volume size ${volume.size}G is larger than allowed.`);
    const full = Object.keys(limits).find((quota) => exceeds(usageOf([...volumes, volume], quota), limits[quota]));
    if (full) refuse(413, "overLimit", `Maximum allowed (${limits[full]}) exceeded for quota '${full}'.`);
    volumes.push(volume);
    return volume;
  }

  function moveOn(volume) {
    if (volume.status === "creating") volume.status = "available";
    if (volume.status === "deleting") remove(volumes, volume);
  }

  /** Lets go of a server's volumes, and deletes those that are to go with it. */
  function release(server) {
    for (const volume of volumes.filter(({ attachments }) => attachments[0]?.server_id === server.id)) {
      Object.assign(volume, { status: "available", attachments: [] });
      const attached = server["os-extended-volumes:volumes_attached"].find(({ id }) => id === volume.id);
      if (attached?.delete_on_termination) remove(volumes, volume);
    }
  }

  const routes = {
    "GET types": () => [200, { volume_types: volumeTypes }],
    "GET os-quota-sets/:id": ({ id }) => {
      const entryOf = ([quota, limit]) => [quota, { limit, in_use: usageOf(volumes, quota), reserved: 0 }];
      return [200, { quota_set: { id, ...Object.fromEntries(Object.entries(limits).map(entryOf)) } }];
    },
    "GET volumes/detail": ({ url }) => {
      volumes.slice().forEach(moveOn);
      return page("volumes", volumes, url);
    },
    "GET volumes/:id": ({ id }) => {
      moveOn(find(id));
      return [200, { volume: find(id) }];
    },
    "POST volumes": ({ body }) => [202, { volume: add(body.volume) }],
    "DELETE volumes/:id": ({ id }) => {
      if (!["available", "error"].includes(find(id).status))
        refuse(400, "badRequest", "Invalid volume: Volume status must be available or error and must not be attached.");
      find(id).status = "deleting";
      return [202];
    },
  };
  return { routes, limits, volumes, add, release };
}
