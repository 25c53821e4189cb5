import { expect, test } from "vitest";
import { backendsIn, balancerFile } from "../../src/resources/balancer/balancer.ts";

test("the same control planes give the same file, so that nothing is reloaded", () => {
  expect(balancerFile(["192.0.2.2", "192.0.2.1", "192.0.2.2"])).toEqual(balancerFile(["192.0.2.1", "192.0.2.2"]));
});

test("it listens on the loopback only, and its backends can be read back", () => {
  const content = String(balancerFile(["2001:db8::1", "192.0.2.1"]).content);
  expect(content.match(/^ {2}(bind|server) .*/gm)).toEqual([
    "  bind 127.0.0.1:7445",
    "  server 192.0.2.1 192.0.2.1:6443 tcp-ut 10s",
    "  server 2001:db8::1 [2001:db8::1]:6443 tcp-ut 10s",
  ]);
  expect(backendsIn(content)).toEqual(["192.0.2.1", "2001:db8::1"]);
});
