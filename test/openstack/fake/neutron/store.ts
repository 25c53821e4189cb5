import { randomUUID } from "node:crypto";
import { exceeds, projectId, Refusal, remove } from "../answers.ts";

export function refuse(status, type, message = `It is refused with ${type}.`) {
  throw new Refusal(status, { NeutronError: { type, message, detail: "" } });
}

const titles = {
  network: "Network",
  subnet: "Subnet",
  router: "Router",
  port: "Port",
  floatingip: "FloatingIP",
  security_group: "SecurityGroup",
  security_group_rule: "SecurityGroupRule",
};

/** What Neutron holds, by kind, within the project's quotas. */
export function newStore() {
  const held = Object.fromEntries(Object.keys(titles).map((kind) => [kind, []]));
  const limits = {
    network: 100,
    subnet: 100,
    router: 10,
    port: 500,
    floatingip: 50,
    security_group: 10,
    security_group_rule: 100,
  };
  const used = (kind) => held[kind].filter(({ project_id }) => project_id === projectId).length;
  const find = (kind, id) => held[kind].find((item) => item.id === id) ?? refuse(404, `${titles[kind]}NotFound`);

  function requireRoom(kind, more = 1) {
    if (exceeds(used(kind) + more, limits[kind]))
      refuse(409, "OverQuota", `Quota exceeded for resources: ['${kind}'].`);
  }

  function add(kind, fields) {
    requireRoom(kind);
    held[kind].push({ id: randomUUID(), project_id: projectId, description: "", ...fields });
    return held[kind].at(-1);
  }
  return { held, limits, used, find, requireRoom, add, drop: (kind, id) => remove(held[kind], find(kind, id)) };
}
