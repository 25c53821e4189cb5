import { expect, test } from "vitest";
import { proxyFromEnvironment } from "../../src/clients/proxy/choose.ts";

const chosen = (url, env) => proxyFromEnvironment(new URL(url), env)?.origin;

test.each([
  ["example.com", "example.com a.example.com:6443 EXAMPLE.com", "anexample.com example.com.test"],
  [".example.com", "a.example.com", "example.com"],
  ["*.Example.com", "a.b.example.com", "example.com"],
  [" a.test , ,b.test:443,", "a.test b.test", "b.test:6443 c.test"],
  ["192.0.2.1,198.51.100.0/24", "192.0.2.1:6443 198.51.100.7 [::ffff:192.0.2.1]", "192.0.2.11 [2001:db8::1] a.test"],
  [
    "2001:DB8::0:1,[2001:db8::2]:6443,2001:db8:1::/48",
    "[2001:db8::1] [2001:db8::2]:6443 [2001:db8:1::9]",
    "[2001:db8::2]",
  ],
  ["bücher.test", "xn--bcher-kva.test", "bucher.test"],
  ["a.test,*", "b.test 192.0.2.1", ""],
  ["", "localhost:6443 127.0.0.2 [::1]", "a.test a.localhost"],
])("NO_PROXY=%s exempts %s, and not %s", (NO_PROXY, exempt, others) => {
  const hosts = `${exempt} ${others}`.trim().split(" ");
  const direct = hosts.filter((host) => !chosen(`https://${host}`, { HTTPS_PROXY: "http://proxy.test", NO_PROXY }));
  expect(direct.join(" ")).toBe(exempt);
});

test.each([
  ["https", { HTTPS_PROXY: "upper.test:1", https_proxy: "lower.test:1" }, "http://upper.test:1"],
  ["https", { HTTPS_PROXY: "", https_proxy: "https://lower.test" }, "https://lower.test"],
  ["https", { HTTP_PROXY: "a.test", ALL_PROXY: "a.test" }, undefined],
  ["https", { https_proxy: "a.test", no_proxy: "api.test" }, undefined],
  ["http", { HTTPS_PROXY: "a.test", HTTP_PROXY: "me:secret@b.test:3128" }, "http://b.test:3128"],
])("%s with %j goes through %s", (scheme, env, origin) => {
  expect(chosen(`${scheme}://api.test`, env)).toBe(origin);
});

test("a proxy that cannot be used is named by its variable, and never passed over", () => {
  expect(() => chosen("https://api.test", { https_proxy: "ftp://me:secret@a.test" })).toThrow(
    /^https_proxy is not an http, https or socks5 URL$/,
  );
});
