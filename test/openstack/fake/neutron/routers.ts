import { freeAddress, overlap } from "./addresses.ts";
import { routerInterface } from "./ports.ts";
import { refuse } from "./store.ts";

/** Routers, and the floating IPs that depend on them. */
export function routers({ held, find, add, drop }, addPort, { floatingAddressFor }) {
  const subnetIdOf = (port) => port.fixed_ips[0]?.subnet_id;
  const interfacesOf = (id) =>
    held.port.filter((port) => port.device_owner === routerInterface && port.device_id === id);
  const interfaceOn = (id, subnetId) => interfacesOf(id).find((port) => subnetIdOf(port) === subnetId);
  const isFloatedTo = (subnetId) =>
    held.floatingip.some(({ port_id }) => port_id && subnetIdOf(find("port", port_id)) === subnetId);

  function requireExternal(networkId) {
    if (!find("network", networkId)["router:external"]) refuse(400, "BadRequest");
  }

  function gatewayOf(info) {
    if (!info?.network_id) return null;
    requireExternal(info.network_id);
    return { network_id: info.network_id };
  }

  const addRouter = (asked) =>
    add("router", { name: "", ...asked, external_gateway_info: gatewayOf(asked.external_gateway_info) });

  function changeRouter(router, asked) {
    const { external_gateway_info: info = router.external_gateway_info } = asked;
    const gateway = gatewayOf(info);
    const moves = gateway?.network_id !== router.external_gateway_info?.network_id;
    if (moves && interfacesOf(router.id).map(subnetIdOf).some(isFloatedTo))
      refuse(409, "RouterExternalGatewayInUseByFloatingIp");
    return Object.assign(router, asked, { external_gateway_info: gateway });
  }

  function addInterface(id, subnet_id) {
    const [router, { network_id, cidr, gateway_ip }] = [find("router", id), find("subnet", subnet_id)];
    if (interfacesOf(id).some((port) => overlap(find("subnet", subnetIdOf(port)).cidr, cidr)))
      refuse(400, "BadRequest");
    const owner = { device_owner: routerInterface, device_id: router.id, security_groups: [] };
    const port = addPort({ ...owner, network_id, fixed_ips: [{ subnet_id, ip_address: gateway_ip }] });
    return { id, subnet_id, port_id: port.id };
  }

  function removeInterface(id, subnet_id) {
    const [router, subnet] = [find("router", id), find("subnet", subnet_id)];
    const port = interfaceOn(router.id, subnet.id) ?? refuse(404, "RouterInterfaceNotFoundForSubnet");
    if (isFloatedTo(subnet_id)) refuse(409, "RouterInterfaceInUseByFloatingIP");
    drop("port", port.id);
    return { id, subnet_id, port_id: port.id };
  }

  function requireRoute({ id, port_id, floating_network_id }) {
    if (!port_id) return;
    const subnetId = subnetIdOf(find("port", port_id));
    const outward = held.router.filter((router) => router.external_gateway_info?.network_id === floating_network_id);
    if (!outward.some((router) => interfaceOn(router.id, subnetId)))
      refuse(404, "ExternalGatewayForFloatingIPNotFound");
    const isRival = (other) =>
      other.id !== id && other.port_id === port_id && other.floating_network_id === floating_network_id;
    if (held.floatingip.some(isRival)) refuse(409, "FloatingIPPortAlreadyAssociated");
  }

  function addFloatingIp(asked) {
    requireExternal(asked.floating_network_id);
    requireRoute(asked);
    const subnet = find("subnet", find("network", asked.floating_network_id).subnets[0]);
    const taken = held.floatingip.map((each) => each.floating_ip_address);
    const chosen = asked.port_id && floatingAddressFor?.(find("port", asked.port_id).name);
    return add("floatingip", { floating_ip_address: chosen ?? freeAddress(subnet, taken), port_id: null, ...asked });
  }

  const routes = {
    "POST routers": ({ body }) => [201, { router: addRouter(body.router) }],
    "PUT routers/:id": ({ id, body }) => [200, { router: changeRouter(find("router", id), body.router) }],
    "PUT routers/:id/add_router_interface": ({ id, body }) => [200, addInterface(id, body.subnet_id)],
    "PUT routers/:id/remove_router_interface": ({ id, body }) => [200, removeInterface(id, body.subnet_id)],
    "DELETE routers/:id": ({ id }) => (interfacesOf(id).length > 0 ? refuse(409, "RouterInUse") : drop("router", id)),
    "POST floatingips": ({ body }) => [201, { floatingip: addFloatingIp(body.floatingip) }],
    "PUT floatingips/:id": ({ id, body }) => {
      requireRoute({ ...find("floatingip", id), ...body.floatingip });
      return [200, { floatingip: Object.assign(find("floatingip", id), body.floatingip) }];
    },
    "DELETE floatingips/:id": ({ id }) => drop("floatingip", id),
  };
  return { routes, addRouter, addInterface };
}
