import { expect, test } from "vitest";
import { wantedBackends, wantedRoutes } from "../../src/agent/node-network.ts";

const peer = (name: string, address?: string, podCIDR?: string) => ({
  name,
  controlPlane: false,
  address,
  addresses: address ? [address] : [],
  podCIDRs: podCIDR ? [podCIDR] : [],
});
const routesTo = (...peers: ReturnType<typeof peer>[]) => [...wantedRoutes(peers, "self", ["10.244.0.0/16"])];

test("every other node with an address and a range gets a route", () => {
  expect(
    routesTo(
      peer("self", "192.0.2.1", "10.244.1.0/24"),
      peer("other", "192.0.2.2", "10.244.2.0/24"),
      peer("no-range", "192.0.2.3"),
      peer("no-address", undefined, "10.244.4.0/24"),
    ),
  ).toEqual([["10.244.2.0/24", "192.0.2.2"]]);
});

test("with two families, each range is routed by the address of its own", () => {
  const other = {
    ...peer("other"),
    addresses: ["192.0.2.2", "2001:db8::2"],
    podCIDRs: ["10.244.2.0/24", "fd00:1:0:2::/64"],
  };
  expect([...wantedRoutes([other], "self", ["10.244.0.0/16", "fd00:1::/56"])]).toEqual([
    ["10.244.2.0/24", "192.0.2.2"],
    ["fd00:1:0:2::/64", "2001:db8::2"],
  ]);
});

test.each(["0.0.0.0/0", "10.244.0.0/15", "192.0.2.0/24", "fd00::/64", "10.244.1.0", "nonsense"])(
  "%s is not the cluster's to route",
  (range) => {
    expect(routesTo(peer("other", "192.0.2.2", range))).toEqual([]);
  },
);

test.each([
  ["follows control planes that come and go", ["a", "b"], ["b", "c"], ["b", "c"]],
  ["is not given up for Nodes that lack the one that answered", ["new"], ["old"], ["new"]],
  ["is kept while no control plane has a Node", ["a"], [], ["a"]],
  ["is written anew if it was lost", [], ["a"], ["a"]],
])("the balancer %s", (_, current, listed, wanted) => {
  const controlPlanes = listed.map((address) => ({ ...peer(address, address), controlPlane: true }));
  expect(wantedBackends([peer("worker", "w"), ...controlPlanes], current)).toEqual(wanted);
});
