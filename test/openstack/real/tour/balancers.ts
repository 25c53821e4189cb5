import { randomUUID } from "node:crypto";
import { expect } from "vitest";

export async function tourBalancers({ project, answers, octavia, neutron, withNoRoom, idOf }) {
  const call = (what, method, path, body) => octavia(what, method, `lbaas/${path}`, body);
  const make = async (what, kind, fields) => (await call(what, "POST", `${kind}s`, { [kind]: fields }))[kind];
  const noRoom = (quota, work) => withNoRoom("load-balancer", quota, -1, work);
  const networks = await project.list("networks");
  const [subnet_id] = networks.find(({ name }) => name === "private").subnets;
  for (const path of [project.id, `${project.id}/default`, "defaults"])
    await call(`quotas/${path.replace(project.id, "PROJECT")}`, "GET", `quotas/${path}`);

  const front = { name: "b", description: "d", vip_subnet_id: subnet_id };
  await make("an unknown subnet", "loadbalancer", { ...front, vip_subnet_id: randomUUID() });
  await make("an unknown provider", "loadbalancer", { ...front, provider: "ovn" });
  await noRoom("load_balancer", () => make("one balancer too many", "loadbalancer", front));
  await withNoRoom("network", "port", 500, () => make("a balancer with no room for its port", "loadbalancer", front));
  const { id, vip_port_id, vip_address } = await make("a new balancer", "loadbalancer", front);
  const timeouts = { timeout_client_data: 86_400_000, timeout_member_data: 86_400_000 };
  const tcp = { loadbalancer_id: id, name: "l", protocol: "TCP", protocol_port: 6443, ...timeouts };
  await make("a listener too soon", "listener", tcp);
  await call("a removal too soon", "DELETE", `loadbalancers/${id}?cascade=true`);
  const active = () => project.awaitBalancer(id, "ACTIVE");
  await active();

  async function add(kind, quota, fields) {
    await noRoom(quota, () => make(`one ${kind} too many`, kind, fields));
    const made = await make(`a new ${kind}`, kind, fields);
    await active();
    await make(`the same ${kind}`, kind, fields);
    return made;
  }
  const listener = await add("listener", "listener", { ...tcp, allowed_cidrs: ["198.51.100.0/24"] });
  const spread = { listener_id: listener.id, name: "p", protocol: "TCP", lb_algorithm: "ROUND_ROBIN" };
  const pool = await add("pool", "pool", spread);
  const pace = { delay: 2, timeout: 2, max_retries: 1, max_retries_down: 2 };
  await add("healthmonitor", "health_monitor", { pool_id: pool.id, type: "HTTPS", url_path: "/readyz", ...pace });

  async function setMembers(what, ...hosts) {
    const members = hosts.map((host) => ({
      name: `m${host}`,
      address: `10.50.0.${host}`,
      protocol_port: 6443,
      subnet_id,
    }));
    await call(what, "PUT", `pools/${pool.id}/members`, { members });
    await active();
    await call(`members after ${what}`, "GET", `pools/${pool.id}/members`);
  }
  await noRoom("member", () => setMembers("one member too many", 11));
  await setMembers("new members", 11, 12);
  await setMembers("the same members", 11, 12);
  await setMembers("other members", 12, 13);
  for (const path of ["loadbalancers", "listeners", "pools", "healthmonitors"]) {
    await call(path, "GET", `${path}?project_id=${project.id}`);
    await call(`a page of ${path}`, "GET", `${path}?project_id=${project.id}&limit=1`);
  }
  await setMembers("no members");
  for (const [what, fields] of Object.entries({
    "other ranges": { allowed_cidrs: ["203.0.113.0/24"], timeout_client_data: 60_000 },
    "no ranges": { allowed_cidrs: [] },
  })) {
    await call(what, "PUT", `listeners/${listener.id}`, { listener: fields });
    await active();
    await call(`listeners with ${what}`, "GET", "listeners");
  }
  answers["an active balancer"] = await active();

  const { floatingip } = await neutron("a balancer's floating IP", "POST", "floatingips", {
    floatingip: { floating_network_id: idOf(networks, "public"), port_id: vip_port_id },
  });
  await neutron("ports with a balancer's", "GET", "ports");
  await call("removing a balancer with no cascade", "DELETE", `loadbalancers/${id}`);
  await call("removing a balancer once", "DELETE", `loadbalancers/${id}?cascade=true`);
  answers["a balancer that is gone"] = await project.awaitBalancer(id, 404);
  await call("removing a balancer twice", "DELETE", `loadbalancers/${id}?cascade=true`);
  await call("members of a pool that is gone", "GET", `pools/${pool.id}/members`);
  await call("members for a pool that is gone", "PUT", `pools/${pool.id}/members`, { members: [] });
  await neutron("removing a port that went with its balancer", "DELETE", `ports/${vip_port_id}`);
  await neutron("removing a floating IP that stayed", "DELETE", `floatingips/${floatingip.id}`);

  const again = await make("a balancer at the address of one that is gone", "loadbalancer", { ...front, vip_address });
  expect(await project.awaitBalancer(again.id, "ACTIVE")).toMatchObject({ body: { loadbalancer: { vip_address } } });
  await call("removing that balancer", "DELETE", `loadbalancers/${again.id}?cascade=true`);
  await project.awaitBalancer(again.id, 404);
}
