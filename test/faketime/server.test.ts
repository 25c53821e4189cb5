import { once } from "node:events";
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { Agent, request } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { serveAdmission } from "../../src/faketime/webhook/serve.ts";
import { startServer } from "../../src/faketime/webhook/server.ts";
import { newAuthority } from "../clients/kube/pki.ts";
import { send } from "./support/https.ts";
import { patched, podWith, reviewOf } from "./support/reviews.ts";

const folder = mkdtempSync(join(tmpdir(), "keeladm-"));
afterAll(() => rmSync(folder, { recursive: true }));
const authority = newAuthority(folder);
const pair = authority.issue("server", "/CN=server", ["127.0.0.1"]);

async function serve(plugins = [], settings = {}) {
  const defaults = { port: 0, address: "127.0.0.1", keyPair: async () => pair, reloadSeconds: 60, log: () => {} };
  const server = await startServer({ ...defaults, plugins, ...settings });
  onTestFinished(() => server.close());
  const target = { host: "127.0.0.1", port: server.port, ca: authority.cert };
  return { server, target, ask: (options) => send({ ...target, ...options }) };
}

const appending = (letter, onFailure = "deny") => ({
  name: letter,
  onFailure,
  mutate: (pod) => void (pod.metadata.annotations.trail += letter),
});
const failing = (onFailure) => ({
  name: "broken",
  onFailure,
  mutate(pod) {
    pod.metadata.annotations.trail += "!";
    throw new Error("it broke");
  },
});
const pod = podWith({ trail: "" });
const body = reviewOf(pod);

test("answers each kind of request with its status", async () => {
  const { ask } = await serve();
  const cases = [
    [{ body, path: "/mutate?timeout=10s" }, 200],
    [{ body, type: "application/json; charset=utf-8" }, 200],
    [{ body: "" }, 400],
    [{ body, type: "text/plain" }, 415],
    [{ body, type: "" }, 415],
    [{ body, path: "/other" }, 404],
    [{ method: "GET" }, 405],
    [{ method: "GET", path: "/healthz" }, 200],
    [{ method: "GET", path: "/readyz" }, 200],
    [{ headers: { "content-length": 8 * 1024 * 1024 + 1 } }, 413],
  ];
  for (const [options, status] of cases) expect([options, (await ask(options)).status]).toEqual([options, status]);
  expect((await ask({ method: "GET", path: "/metrics" })).text).toMatch(/reviews_total{result="unchanged"} 2\n/);
});

test.each(["{", "null", "{}", '{"request": {}}'])("the review %s is undecodable", async (broken) => {
  expect(await (await serve()).ask({ body: broken })).toMatchObject({
    status: 200,
    review: { response: { allowed: false, status: { message: expect.stringContaining("cannot decode") } } },
  });
});

test.each([
  { operation: "UPDATE" },
  { subResource: "binding" },
  { kind: { group: "apps", version: "v1", kind: "Deployment" } },
  { object: { metadata: {}, spec: { containers: "none" } } },
  { object: null },
])("admits %j unchanged", async (differences) => {
  const { review } = await (await serve([failing("deny")])).ask({ body: reviewOf(pod, differences) });
  expect(review).toEqual({ ...body, request: undefined, response: { uid: body.request.uid, allowed: true } });
});

test("plugins run in order on each other's results, and each says what its failure does", async () => {
  const { response } = (await (await serve([appending("a"), failing("admit"), appending("b")])).ask({ body })).review;
  expect(patched(pod, response).metadata.annotations.trail).toBe("ab");
  expect(response).toMatchObject({ patchType: "JSONPatch", warnings: ["skipped broken: it broke"] });
  expect((await (await serve([appending("a"), failing("deny")])).ask({ body })).review.response).toEqual({
    uid: body.request.uid,
    allowed: false,
    status: { code: 400, message: "broken: it broke" },
  });
});

test("cuts off a client that stalls", async () => {
  const { target } = await serve([], { clientSeconds: 1 });
  const stalled = request({ ...target, method: "POST", path: "/mutate", headers: { "content-length": 9 } });
  stalled.write("{");
  expect((await once(stalled, "response"))[0].statusCode).toBe(408);
  stalled.destroy();
});

test("keeps an idle connection for longer than an API server does", async () => {
  const agent = new Agent({ keepAlive: true });
  onTestFinished(() => agent.destroy());
  const { ask } = await serve();
  expect((await ask({ body, agent })).headers["keep-alive"]).toBe("timeout=120");
  expect((await ask({ body, agent })).reused).toBe(true);
});

test("answers the review under way before it closes", async () => {
  const { server, target } = await serve([{ ...appending("a"), mutate: () => void server.close() }]);
  const outgoing = request({
    ...target,
    method: "POST",
    path: "/mutate",
    headers: { "content-type": "application/json" },
  });
  const [response] = await once(outgoing.end(JSON.stringify(body)), "response");
  expect([response.headers.connection, JSON.parse(await text(response)).response.allowed]).toEqual(["close", true]);
  await server.close();
  await expect(send({ ...target, body })).rejects.toThrow("ECONNREFUSED");
});

test("takes up a new certificate, and keeps the old one while the files do not match", async () => {
  const own = authority.issue("changing", "/CN=server", ["127.0.0.1"]);
  const other = newAuthority(mkdtempSync(join(folder, "other-")));
  const next = other.issue("server", "/CN=server", ["127.0.0.1"]);
  const logged = [];
  const files = { tlsCert: own.certFile, tlsKey: own.keyFile };
  const server = await serveAdmission({
    plugins: [],
    port: 0,
    address: "127.0.0.1",
    ...files,
    log: (line) => logged.push(line),
  });
  onTestFinished(() => server.close());
  const statusTrusting = async ({ cert }) => (await send({ port: server.port, ca: cert, body })).status;

  copyFileSync(next.certFile, own.certFile);
  await expect.poll(() => logged.join(), { timeout: 60_000 }).toContain("keeping the old certificate");
  expect(await statusTrusting(authority)).toBe(200);
  copyFileSync(next.keyFile, own.keyFile);
  await expect.poll(() => statusTrusting(other), { timeout: 60_000 }).toBe(200);
});
