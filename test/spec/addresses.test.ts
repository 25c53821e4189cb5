import fc from "fast-check";
import { expect, test } from "vitest";
import * as addresses from "../../src/spec/addresses.ts";
import { contains, overlaps, parseCidr } from "../../src/spec/cidr.ts";

test.each([
  ["my_alias", { address: "my_alias" }],
  ["ubuntu@192.0.2.1:2222", { address: "192.0.2.1", user: "ubuntu", port: 2222 }],
  ["ssh://me@corp.example@host", { address: "host", user: "me@corp.example" }],
  ["2001:DB8:0::1", { address: "2001:db8::1" }],
  ["[2001:db8::1]", { address: "2001:db8::1" }],
  ["root@[2001:db8::1]:22", { address: "2001:db8::1", user: "root", port: 22 }],
  ["192-0-2-1.example.com", { address: "192-0-2-1.example.com" }],
])("the host %s", (text, destination) => {
  expect(addresses.parseDestination(text)).toEqual(destination);
});

test.each([
  ["", "is not a host"],
  ["-v", "is not a host"],
  ["-v@host", "is not a user name"],
  ["a, b", "one [user@]host[:port] for each item"],
  ["10.1", "is not an IP address"],
  ["010.0.0.1", "is not an IP address"],
  ["192.0.2.256", "is not an IP address"],
  ["fe80::1%eth0.5", "is not an IP address"],
  ["host:0", "is not a port"],
  ["host:", "is not a port"],
  ["192.0.2.1-3", "write both ends in full"],
  ["192.0.2.3-192.0.2.1", "ends before it starts"],
  ["192.0.2.1-192.0.2.2", "one host is needed here"],
])("%j is not a host", (text, message) => {
  expect(() => addresses.parseDestination(text)).toThrow(message);
});

test.each(["-", " - ", "–"])("a range with %j crosses octets, and keeps its login", (dash) => {
  const range = addresses.parseHostRange(`me@10.0.0.255${dash}10.0.1.1:22`);
  expect(range).toMatchObject({ user: "me", port: 22 });
  expect(addresses.addressesIn(range)).toEqual(["10.0.0.255", "10.0.1.0", "10.0.1.1"]);
});

test("what joinHostPort writes is read back", () => {
  fc.assert(
    fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), fc.integer({ min: 1, max: 65_535 }), (ip, port) => {
      const host = addresses.parseIp(ip);
      expect(addresses.parseEndpoint(addresses.joinHostPort(host, port))).toEqual({ host, port });
    }),
    { seed: 1 },
  );
});

test.each([
  ["API.example.com", "api.example.com", 6443],
  ["HTTPS://api.example.com/", "api.example.com", 443],
  ["https://[2001:db8::1]:8443", "2001:db8::1", 8443],
])("the endpoint %s", (text, host, port) => {
  expect(addresses.parseEndpoint(text)).toEqual({ host, port });
});

test.each([
  ["http://api.example.com", "is not an endpoint"],
  ["api.example.com/k8s", "is not an endpoint"],
  ["*.example.com", "is a wildcard"],
  ["https://admin:hunter2@api", /^an endpoint takes no user or password; write host\[:port\]$/],
])("%s is not an endpoint", (text, message) => {
  expect(() => addresses.parseEndpoint(text)).toThrow(message);
});

test.each([
  ["10.244.0.0", "is not a CIDR"],
  ["10.0.0.0/33", "is not a CIDR"],
  ["10.244/16", "is not a CIDR"],
  ["10.244.1.0/16", "write 10.244.0.0/16"],
  ["fd00::1/64", "write fd00::/64"],
])("%s is not a usable CIDR", (text, message) => {
  expect(() => parseCidr(text)).toThrow(message);
});

test("ranges contain addresses, and overlap from either side", () => {
  const inside = (address: string) => contains("10.0.0.0/24", address);
  expect(["10.0.0.255", "10.0.1.0", "::1", "name", "fe80::1%a.b"].filter(inside)).toEqual(["10.0.0.255"]);
  expect(overlaps("10.0.0.0/8", "10.5.0.0/16")).toBe(true);
  expect(overlaps("10.5.0.0/16", "10.0.0.0/8")).toBe(true);
  expect(overlaps("10.4.0.0/16", "10.5.0.0/16")).toBe(false);
});
