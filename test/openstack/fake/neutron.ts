import { randomUUID } from "node:crypto";
import { page, projectId, Refusal, remove } from "./answers.ts";

function refuse(status, type) {
  throw new Refusal(status, { NeutronError: { type, message: `It is refused with ${type}.`, detail: "" } });
}

const network = (name, external = false) => ({
  id: randomUUID(),
  name,
  "router:external": external,
  subnets: [randomUUID()],
});
const made = (fields) => ({ id: randomUUID(), project_id: projectId, description: "", ...fields });
const anyTraffic = {
  protocol: null,
  port_range_min: null,
  port_range_max: null,
  remote_ip_prefix: null,
  remote_group_id: null,
};
const keyOf = (rule) =>
  JSON.stringify([rule.direction, rule.ethertype, ...Object.keys(anyTraffic).map((key) => rule[key])]);

/** `private` has a router to `public`, and `island` has none. */
export function neutron({ addressFor }) {
  const networks = [network("private"), network("island"), network("public", true)];
  const [ports, floatingips, groups] = [[], [], []];
  const rules = () => groups.flatMap((group) => group.security_group_rules);
  const find = (items, id, type) => items.find((item) => item.id === id) ?? refuse(404, `${type}NotFound`);
  let count = 0;
  const nextAddress = (prefix) => `${prefix}.${Math.floor(++count / 250)}.${(count % 250) + 1}`;

  function addGroup(fields) {
    const egress = ["IPv4", "IPv6"].map((ethertype) =>
      made({ ...anyTraffic, direction: "egress", ethertype, description: null }),
    );
    groups.push(made({ ...fields, security_group_rules: egress }));
    return groups.at(-1);
  }
  addGroup({ name: "default" });

  function requireRouter(portId) {
    if (portId && find(ports, portId, "Port").network_id !== networks[0].id)
      refuse(404, "ExternalGatewayForFloatingIPNotFound");
  }

  const routes = {
    "GET networks": ({ url }) => page("networks", networks, url),
    "GET ports": ({ url }) => page("ports", ports, url),
    "GET floatingips": ({ url }) => page("floatingips", floatingips, url),
    "GET security-groups": ({ url }) => page("security_groups", groups, url),
    "GET quotas/:id/details": () => {
      const quota = {
        port: { limit: 500, used: ports.length },
        floatingip: { limit: 50, used: floatingips.length },
        security_group: { limit: 10, used: groups.length },
        security_group_rule: { limit: 100, used: rules().length },
      };
      return [200, { quota }];
    },
    "POST ports": ({ body: { port } }) => {
      for (const id of port.security_groups ?? []) find(groups, id, "SecurityGroup");
      const fixed_ips = port.fixed_ips ?? [{ ip_address: addressFor?.(port.name) ?? nextAddress("10.50") }];
      if (ports.some((other) => other.fixed_ips[0].ip_address === fixed_ips[0].ip_address))
        refuse(409, "IpAddressAlreadyAllocated");
      ports.push(made({ device_id: "", security_groups: [], allowed_address_pairs: [], ...port, fixed_ips }));
      return [201, { port: ports.at(-1) }];
    },
    "PUT ports/:id": ({ id, body }) => [200, { port: Object.assign(find(ports, id, "Port"), body.port) }],
    "DELETE ports/:id": ({ id }) => {
      for (const floatingip of floatingips) if (floatingip.port_id === id) floatingip.port_id = null;
      return remove(ports, find(ports, id, "Port"));
    },
    "POST floatingips": ({ body: { floatingip } }) => {
      requireRouter(floatingip.port_id);
      floatingips.push(made({ floating_ip_address: nextAddress("10.60"), port_id: null, ...floatingip }));
      return [201, { floatingip: floatingips.at(-1) }];
    },
    "PUT floatingips/:id": ({ id, body }) => {
      requireRouter(body.floatingip.port_id);
      return [200, { floatingip: Object.assign(find(floatingips, id, "FloatingIP"), body.floatingip) }];
    },
    "DELETE floatingips/:id": ({ id }) => remove(floatingips, find(floatingips, id, "FloatingIP")),
    "POST security-groups": ({ body }) => [201, { security_group: addGroup(body.security_group) }],
    "DELETE security-groups/:id": ({ id }) => {
      if (ports.some((port) => port.security_groups.includes(id))) refuse(409, "SecurityGroupInUse");
      return remove(groups, find(groups, id, "SecurityGroup"));
    },
    "POST security-group-rules": ({ body }) => {
      const rule = made({ ...anyTraffic, ...body.security_group_rule });
      const { security_group_rules: present } = find(groups, rule.security_group_id, "SecurityGroup");
      if (present.map(keyOf).includes(keyOf(rule))) refuse(409, "SecurityGroupRuleExists");
      present.push(rule);
      return [201, { security_group_rule: rule }];
    },
    "DELETE security-group-rules/:id": ({ id }) => {
      const rule = find(rules(), id, "SecurityGroupRule");
      return remove(find(groups, rule.security_group_id, "SecurityGroup").security_group_rules, rule);
    },
  };
  return { routes, ports };
}
