import { matching, page, projectId } from "../answers.ts";
import { networks } from "./networks.ts";
import { ports } from "./ports.ts";
import { routers } from "./routers.ts";
import { securityGroups } from "./security-groups.ts";
import { newStore } from "./store.ts";

const filters = ["id", "name", "project_id", "network_id", "device_id", "device_owner", "port_id"];

/** `private` has a router to `public`, and `island` has none. */
export function neutron(options) {
  const store = newStore();
  const { held, limits, used } = store;
  const [networking, porting, guarding] = [networks(store), ports(store, options), securityGroups(store)];
  const routing = routers(store, porting.addPort, options);

  function furnish(name, cidr, { project_id = projectId, ...fields } = {}) {
    const network = networking.addNetwork({ name, project_id, ...fields });
    return networking.addSubnet({ network_id: network.id, cidr, ip_version: 4, project_id });
  }
  const { id } = guarding.addGroup({ name: "default" });
  for (const ethertype of ["IPv4", "IPv6"])
    guarding.addRule({
      security_group_id: id,
      remote_group_id: id,
      direction: "ingress",
      ethertype,
      description: null,
    });
  const inside = furnish("private", "10.50.0.0/24");
  furnish("island", "10.51.0.0/24");
  const outside = furnish("public", "10.60.0.0/24", {
    project_id: "admin",
    "router:external": true,
    is_default: false,
  });
  routing.addInterface(routing.addRouter({ external_gateway_info: outside }).id, inside.id);

  const routes = {
    ...networking.routes,
    ...porting.routes,
    ...guarding.routes,
    ...routing.routes,
    "GET quotas/:id/details": () => {
      const entries = Object.entries(limits).map(([kind, limit]) => [kind, { limit, used: used(kind), reserved: 0 }]);
      return [200, { quota: Object.fromEntries(entries) }];
    },
  };
  // An external network shows to every project, and its subnets do not.
  const isShown = (item) => item.project_id === projectId || item["router:external"];
  for (const [kind, items] of Object.entries(held))
    routes[`GET ${kind.replaceAll("_", "-")}s`] = ({ url }) =>
      page(`${kind}s`, matching(items.filter(isShown), url, ...filters), url);
  const { addPort, removePort } = porting;
  return { routes, limits, ports: held.port, subnets: held.subnet, addPort, removePort };
}
