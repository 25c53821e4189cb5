import { inspect } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { Cloud } from "../../src/providers/openstack/cloud.ts";
import { findCloud } from "../../src/providers/openstack/clouds.ts";
import { inFreshFolder } from "../cli/program.ts";
import { newAuthority } from "../clients/kube/pki.ts";
import { proxyLogin, startProxy } from "../clients/proxies.ts";
import { startFakeCloud } from "./fake/cloud.ts";
import { authAt, openProject } from "./project.ts";

const { at } = inFreshFolder();

async function start(options = {}) {
  const fake = await startFakeCloud(options);
  onTestFinished(fake.stop);
  const client = (values = {}) =>
    new Cloud({ name: "c", values: { ...authAt(fake.authUrl), ...values } }, new AbortController().signal);
  const callsTo = (ending) => fake.calls.filter((line) => line.endsWith(ending)).length;
  return { fake, client, callsTo };
}

test("a private CA is needed, and enough", async () => {
  const authority = newAuthority(at());
  const { client } = await start({ tls: authority.issue("cloud", "/CN=cloud", ["127.0.0.1"]) });
  await expect(client().projectId()).rejects.toThrow(/certificate/);
  expect(await client({ cacert: authority.cert }).list("network", "networks", { limit: "1" })).toHaveLength(3);
});

test("a refused token is renewed once for all calls, and one that is about to end is never sent", async () => {
  const { fake, client, callsTo } = await start();
  const cloud = client();
  await cloud.projectId();
  fake.revokeTokens();
  await Promise.all([cloud.list("network", "ports"), cloud.list("network", "networks")]);
  expect(callsTo("tokens")).toBe(2);
  fake.tokenSeconds = 0;
  const brief = client();
  await brief.projectId();
  fake.revokeTokens();
  await brief.list("network", "floatingips");
  expect(callsTo("floatingips")).toBe(1);
});

test.each([
  ["GET", 503, 2],
  ["GET", 0, 2],
  ["POST", 429, 2],
  ["POST", 503, 1],
  ["POST", 0, 1],
  ["GET", 403, 1],
  ["GET", 500, 1],
])("a %s that first meets status %i is sent %i times", async (method, status, times) => {
  const { fake, client, callsTo } = await start();
  fake.intercept = ({ line }) => (line.endsWith("groups") && callsTo("groups") === 1 ? [status, "<html>"] : undefined);
  const body = method === "POST" ? { security_group: {} } : undefined;
  const [{ status: outcome }] = await Promise.allSettled([client().send("network", method, "security-groups", body)]);
  expect([callsTo("groups"), outcome]).toEqual([times, times === 2 ? "fulfilled" : "rejected"]);
});

test("a wrong password, region or interface is named, and tried once", async () => {
  const { client, callsTo } = await start();
  await expect(client({ password: "wrong" }).projectId()).rejects.toThrow(
    "Keystone refuses the credentials of the cloud c",
  );
  expect(callsTo("tokens")).toBe(1);
  await expect(client({ region_name: "two" }).list("network", "ports")).rejects.toThrow(
    "no public endpoint for network in the region two",
  );
  await expect(client({ interface: "internalURL" }).list("network", "ports")).rejects.toThrow("no internal endpoint");
});

test("a next page is asked of the same endpoint, whatever host its link names", async () => {
  const { fake, client } = await start();
  fake.intercept = ({ line, url }) =>
    line.endsWith("images") && !url.search
      ? [200, { images: [{}], next: "http://127.0.0.1:1/v2/images?name=debian" }]
      : undefined;
  expect(await client().list("image", "images")).toHaveLength(2);
});

const cloudIn = async (env) =>
  new Cloud(await findCloud({}, { env: { HOME: at(), ...env }, cwd: at() }), new AbortController().signal);

test.each([{ OS_AUTH_TYPE: "token" }, { OS_AUTH_TYPE: "v3token" }, {}])(
  "with %j a token signs in, and is named once it has expired",
  async (type) => {
    const { fake } = await start();
    const { id, signedIn } = await openProject(fake.authUrl);
    const env = { ...type, OS_AUTH_URL: fake.authUrl, OS_TOKEN: signedIn.headers.get("x-subject-token") };
    const cloud = await cloudIn({ ...env, OS_PROJECT_ID: id });
    expect(await cloud.list("network", "networks")).toHaveLength(3);
    await expect((await cloudIn({ ...env, OS_PROJECT_ID: "other" })).projectId()).rejects.toThrow(
      "no role in the project",
    );
    fake.revokeTokens();
    await expect(cloud.list("network", "networks")).rejects.toThrow(
      /^the token of the cloud envvars has expired, or is/,
    );
    fake.intercept = () => [404, "<html>"];
    await expect((await cloudIn({ ...env, OS_PROJECT_ID: id })).projectId()).rejects.toThrow("answered 404");
  },
);

test.each(["http", "https"].flatMap((scheme) => ["http", "https", "socks5"].map((kind) => [scheme, kind])))(
  "a cloud on %s is reached through a proxy on %s",
  async (scheme, kind) => {
    const authority = newAuthority(at());
    const tls = authority.issue("cloud", "/CN=cloud", ["127.0.0.1", "cloud.test"]);
    const { fake } = await start({ tls: scheme === "https" && tls });
    const [proxy, named] = [await startProxy(kind, tls), new URL(fake.authUrl.replace("127.0.0.1", "cloud.test"))];
    const values = {
      ...authAt(named.href),
      cacert: authority.certFile,
      network_endpoint_override: `${named.origin}/network`,
    };
    const env = Object.fromEntries(Object.entries(values).map(([key, value]) => [`OS_${key.toUpperCase()}`, value]));
    const through = (login) =>
      cloudIn({ ...env, [`${scheme.toUpperCase()}_PROXY`]: `${kind}://${login}@${proxy.host}` });
    const hosts = new Set();
    fake.intercept = ({ headers }) => void hosts.add(headers.host);
    expect(await (await through(proxyLogin)).list("network", "networks", { limit: "2" })).toHaveLength(3);
    expect([proxy.asked, [...hosts]]).toEqual([Array(3).fill(named.host), [named.host]]);
    expect(await (await through("me:hunter2")).projectId().catch(inspect)).toMatch(/^(?![^]*hunter2).*proxy/i);
  },
);
