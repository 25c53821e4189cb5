import { randomUUID } from "node:crypto";
import { exceeds, matching, page, projectId, Refusal, remove } from "./answers.ts";

function refuse(status, faultstring) {
  throw new Refusal(status, { faultcode: "Client", faultstring, debuginfo: null });
}

const titles = {
  loadbalancer: "Load Balancer",
  listener: "Listener",
  pool: "Pool",
  healthmonitor: "Health Monitor",
  member: "Member",
};
const unlimited = { load_balancer: -1, listener: -1, pool: -1, health_monitor: -1, member: -1 };
const quotaNames = { loadbalancer: "load_balancer", healthmonitor: "health_monitor" };
const refer = ({ id }) => ({ id });
const targetOf = ({ address, protocol_port }) => `${address} ${protocol_port}`;
/** Octavia keeps no empty list of ranges. */
const withRanges = (listener) =>
  Object.assign(listener, { allowed_cidrs: listener.allowed_cidrs?.length ? listener.allowed_cidrs : null });

/** A balancer takes one change at a time, and has made it when it is next read, singly or in a list. */
export function octavia(network) {
  const held = Object.fromEntries(Object.keys(titles).map((kind) => [kind, []]));
  const limits = { ...unlimited };
  /** The first is the default. */
  const providers = ["amphora", "octavia"];
  const balancerOf = new WeakMap();
  const find = (kind, id) =>
    held[kind].find((item) => item.id === id) ?? refuse(404, `${titles[kind]} ${id} not found.`);
  const membersOf = (pool) => pool.members.map(({ id }) => find("member", id));

  function requireRoom(kind, more = 1) {
    if (exceeds(held[kind].length + more, limits[quotaNames[kind] ?? kind]))
      refuse(403, `Quota has been met for resources: ${titles[kind]}`);
  }

  function requireMutable({ id, provisioning_status }) {
    if (provisioning_status !== "ACTIVE") refuse(409, `Load Balancer ${id} is immutable and cannot be updated.`);
  }

  function add(kind, balancer, fields) {
    const item = {
      id: randomUUID(),
      name: "",
      project_id: projectId,
      provisioning_status: "PENDING_CREATE",
      ...fields,
    };
    held[kind].push(item);
    balancerOf.set(item, balancer ?? item);
    if (balancer) balancer.provisioning_status = "PENDING_UPDATE";
    return item;
  }

  function moveOn(balancer) {
    const status = balancer.provisioning_status;
    if (!status.startsWith("PENDING")) return;
    const port = network.ports.find(({ id }) => id === balancer.vip_port_id);
    if (status === "PENDING_DELETE" && port) network.removePort(port.id);
    for (const items of Object.values(held))
      for (const item of items.filter((each) => balancerOf.get(each) === balancer))
        if (status === "PENDING_DELETE") remove(items, item);
        else item.provisioning_status = "ACTIVE";
  }

  const subnetOf = (id) => network.subnets.find((subnet) => subnet.id === id) ?? refuse(400, `Subnet ${id} not found.`);

  function addVipPort(id, subnet, ip_address) {
    const owner = { name: `octavia-lb-${id}`, device_owner: "Octavia", device_id: `lb-${id}` };
    try {
      return network.addPort({
        ...owner,
        network_id: subnet.network_id,
        fixed_ips: [{ subnet_id: subnet.id, ip_address }],
      });
    } catch (error) {
      const faultstring = `Provider 'amphora' reports error: ${error.answer[1].NeutronError.message}`;
      throw new Refusal(500, { faultcode: "Server", faultstring, debuginfo: null });
    }
  }

  const makers = {
    loadbalancer({ provider = providers[0], ...asked }) {
      const [id, subnet] = [randomUUID(), subnetOf(asked.vip_subnet_id)];
      if (!providers.includes(provider)) refuse(400, `Provider '${provider}' is not enabled.`);
      requireRoom("loadbalancer");
      const port = addVipPort(id, subnet, asked.vip_address);
      const vip = { vip_address: port.fixed_ips[0].ip_address, vip_port_id: port.id, vip_network_id: port.network_id };
      return add("loadbalancer", undefined, {
        id,
        description: "",
        provider,
        listeners: [],
        pools: [],
        ...asked,
        ...vip,
      });
    },
    listener({ loadbalancer_id, ...asked }) {
      const balancer = find("loadbalancer", loadbalancer_id);
      requireRoom("listener");
      requireMutable(balancer);
      if (balancer.listeners.some(({ id }) => find("listener", id).protocol_port === asked.protocol_port))
        refuse(
          409,
          `Another Listener on this Load Balancer is already using protocol TCP and protocol_port ${asked.protocol_port}`,
        );
      const usual = {
        description: "",
        default_pool_id: null,
        timeout_client_data: 50_000,
        timeout_member_data: 50_000,
      };
      const listener = add("listener", balancer, { ...usual, ...asked, loadbalancers: [refer(balancer)] });
      balancer.listeners.push(refer(listener));
      return withRanges(listener);
    },
    pool({ listener_id, ...asked }) {
      const listener = find("listener", listener_id);
      const balancer = balancerOf.get(listener);
      requireRoom("pool");
      if (listener.default_pool_id) refuse(409, "This listener already has a default pool");
      requireMutable(balancer);
      const links = {
        loadbalancers: [refer(balancer)],
        listeners: [refer(listener)],
        healthmonitor_id: null,
        members: [],
      };
      const pool = add("pool", balancer, { description: "", ...asked, ...links });
      listener.default_pool_id = pool.id;
      balancer.pools.push(refer(pool));
      return pool;
    },
    healthmonitor({ pool_id, ...asked }) {
      const pool = find("pool", pool_id);
      requireRoom("healthmonitor");
      requireMutable(balancerOf.get(pool));
      if (pool.healthmonitor_id) refuse(409, "This pool already has a health monitor");
      const monitor = add("healthmonitor", balancerOf.get(pool), {
        max_retries_down: 3,
        ...asked,
        pools: [refer(pool)],
      });
      pool.healthmonitor_id = monitor.id;
      return monitor;
    },
  };

  /** A member is known by its address and port. */
  function setMembers(pool, asked) {
    const [balancer, before] = [balancerOf.get(pool), membersOf(pool)];
    for (const { subnet_id } of asked) if (subnet_id) subnetOf(subnet_id);
    requireMutable(balancer);
    requireRoom("member", asked.length - before.length);
    const after = asked.map((member) => {
      const known = before.find((each) => targetOf(each) === targetOf(member));
      return known ? Object.assign(known, member) : add("member", balancer, { subnet_id: null, ...member });
    });
    for (const member of before) if (!after.includes(member)) remove(held.member, member);
    pool.members = after.map(refer);
    balancer.provisioning_status = "PENDING_UPDATE";
    return [202];
  }

  /** A path that leads through a missing pool is refused with no JSON. */
  function poolAt(id) {
    if (!held.pool.some((pool) => pool.id === id)) throw new Refusal(404, "404 Not Found");
    return find("pool", id);
  }

  const routes = {
    "GET loadbalancers/:id": ({ id }) => {
      moveOn(find("loadbalancer", id));
      return [200, { loadbalancer: find("loadbalancer", id) }];
    },
    "DELETE loadbalancers/:id": ({ id, url }) => {
      const balancer = find("loadbalancer", id);
      if (balancer.listeners.length > 0 && url.searchParams.get("cascade") !== "true")
        refuse(400, `Validation failure: Cannot delete Load Balancer ${id} - it has children`);
      if (balancer.provisioning_status.startsWith("PENDING"))
        refuse(409, `Invalid state ${balancer.provisioning_status} of loadbalancer resource ${id}`);
      balancer.provisioning_status = "PENDING_DELETE";
      return [204];
    },
    "PUT listeners/:id": ({ id, body }) => {
      const listener = find("listener", id);
      requireMutable(balancerOf.get(listener));
      for (const item of [listener, balancerOf.get(listener)]) item.provisioning_status = "PENDING_UPDATE";
      return [200, { listener: withRanges(Object.assign(listener, body.listener)) }];
    },
    "GET pools/:id/members": ({ id, url }) => page("members", membersOf(poolAt(id)), url),
    "PUT pools/:id/members": ({ id, body }) => setMembers(poolAt(id), body.members),
    "GET quotas/:id": ({ id }) =>
      id === projectId ? [200, { quota: limits }] : refuse(403, "Policy does not allow this request to be performed."),
    "GET quotas/:id/default": () => [200, { quota: unlimited }],
  };
  for (const [kind, make] of Object.entries(makers)) {
    routes[`POST ${kind}s`] = ({ body }) => [201, { [kind]: make(body[kind]) }];
    routes[`GET ${kind}s`] = ({ url }) => {
      if (kind === "loadbalancer") held.loadbalancer.slice().forEach(moveOn);
      return page(`${kind}s`, matching(held[kind], url, "project_id", "name"), url);
    };
  }
  return { routes, limits, providers, held };
}
