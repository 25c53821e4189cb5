import { expect, test } from "vitest";
import { routeChanges } from "../../src/resources/network/pod-network.ts";

const routes = (hops: Record<string, string>) => new Map(Object.entries(hops));
const current = routes({ "10.244.1.0/24": "192.0.2.1", "10.244.2.0/24": "192.0.2.2", "10.244.3.0/24": "192.0.2.3" });

test("routes that are right are left alone", () => {
  expect(routeChanges(current, current)).toEqual([]);
});

test("routes are deleted, moved and added, each under the agent's own mark", () => {
  const wanted = routes({ "10.244.1.0/24": "192.0.2.1", "10.244.2.0/24": "192.0.2.9", "10.244.4.0/24": "192.0.2.4" });
  expect(routeChanges(current, wanted)).toEqual([
    "route delete 10.244.3.0/24 proto 213",
    "route replace 10.244.2.0/24 via 192.0.2.9 proto 213",
    "route replace 10.244.4.0/24 via 192.0.2.4 proto 213",
  ]);
});
