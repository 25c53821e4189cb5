import { expect, onTestFinished, test } from "vitest";
import { Cloud } from "../../src/providers/openstack/cloud.ts";
import { inFreshFolder } from "../cli/program.ts";
import { newAuthority } from "../clients/kube/pki.ts";
import { startFakeCloud } from "./fake/cloud.ts";
import { authAt } from "./project.ts";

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
