import { remove } from "../answers.ts";
import { refuse } from "./store.ts";

const anyTraffic = {
  protocol: null,
  port_range_min: null,
  port_range_max: null,
  remote_ip_prefix: null,
  remote_group_id: null,
};
const keyOf = (rule) =>
  JSON.stringify([rule.direction, rule.ethertype, ...Object.keys(anyTraffic).map((key) => rule[key])]);

export function securityGroups({ held, find, requireRoom, add, drop }) {
  const rulesOf = (groupId) => find("security_group", groupId).security_group_rules;

  function addRule(asked) {
    const [fields, present] = [{ ...anyTraffic, ...asked }, rulesOf(asked.security_group_id)];
    if (present.map(keyOf).includes(keyOf(fields))) refuse(409, "SecurityGroupRuleExists");
    present.push(add("security_group_rule", fields));
    return present.at(-1);
  }

  function addGroup(asked) {
    requireRoom("security_group_rule", 2);
    const group = add("security_group", { ...asked, security_group_rules: [] });
    for (const ethertype of ["IPv4", "IPv6"])
      addRule({ security_group_id: group.id, direction: "egress", ethertype, description: null });
    return group;
  }

  const routes = {
    "POST security-groups": ({ body }) => [201, { security_group: addGroup(body.security_group) }],
    "DELETE security-groups/:id": ({ id }) => {
      if (held.port.some((port) => port.security_groups.includes(id))) refuse(409, "SecurityGroupInUse");
      for (const rule of rulesOf(id)) drop("security_group_rule", rule.id);
      return drop("security_group", id);
    },
    "POST security-group-rules": ({ body }) => [201, { security_group_rule: addRule(body.security_group_rule) }],
    "DELETE security-group-rules/:id": ({ id }) => {
      const rule = find("security_group_rule", id);
      remove(rulesOf(rule.security_group_id), rule);
      return drop("security_group_rule", id);
    },
  };
  return { routes, addGroup, addRule };
}
