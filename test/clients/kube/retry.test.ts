import { describe, expect, test } from "vitest";
import { KubeClient } from "../../../src/clients/kube/client.ts";
import { clientOf } from "./scripted-server.ts";

const throttled = (seconds) => [429, "Too many requests, please try again later.", { "retry-after": seconds }];
const found = [200, { name: "thing" }];

/** Its client does not wait for an absent server, unless `policy` says so. */
async function serverWith(policy, ...answers) {
  const { http, requests } = await clientOf(...answers);
  return { requests, client: new KubeClient(http, { seconds: 0, signal: new AbortController().signal, ...policy }) };
}

describe.runIf(process.platform === "linux")("a 429", () => {
  test("is tried again after the time that the server asks for", async () => {
    const { client } = await serverWith({}, throttled(2), found);
    const started = performance.now();
    expect(await client.get("/thing")).toEqual({ name: "thing" });
    expect(performance.now() - started).toBeGreaterThan(1900);
  });

  test("is tried again with no such time, or one that is no number, and with the same body", async () => {
    const { client, requests } = await serverWith({}, [429, {}], throttled("Fri, 01 Jan 2100 00:00:00 GMT"), found);
    await client.patch("/thing", { a: 1 });
    expect(requests).toEqual(Array(3).fill('PATCH /thing {"a":1}'));
  });

  test("is tried again when a watch opens", async () => {
    const event = { type: "ADDED", object: { metadata: {} } };
    const { client } = await serverWith({}, throttled(0), [200, event]);
    const events = [];
    for await (const each of client.watch("/things", "7", 5)) events.push(each);
    expect(events).toEqual([event]);
  });

  test("is thrown at the limit, however long the server asks for", async () => {
    const { client } = await serverWith({ throttledSeconds: 0.2 }, throttled(3600), throttled(3600));
    const started = performance.now();
    await expect(client.get("/thing")).rejects.toThrow(/answered 429 to GET \/thing/);
    expect(performance.now() - started).toBeLessThan(7000);
  });

  test("has its whole limit after a long absence", async () => {
    const away = Array(3).fill([503, {}]);
    const { client } = await serverWith({ seconds: 60, throttledSeconds: 0.5 }, ...away, throttled(0), found);
    expect(await client.get("/thing")).toEqual({ name: "thing" });
  });

  test("does not make the client wait for a failing server", async () => {
    const { client } = await serverWith({}, throttled(0), [503, {}], found);
    await expect(client.get("/thing")).rejects.toMatchObject({ status: 503 });
  });

  test("is no longer waited out once the signal aborts", async () => {
    const { client, requests } = await serverWith({ signal: AbortSignal.timeout(300) }, throttled(8), found);
    await expect(client.get("/thing")).rejects.toMatchObject({ name: "AbortError" });
    expect(requests).toHaveLength(1);
  });

  const eviction = { method: "POST", path: "/api/v1/namespaces/shop/pods/web/eviction" };
  const byBudget = { message: "Cannot evict pod", details: { causes: [{ reason: "DisruptionBudget" }] } };

  test.each([
    ["a disruption budget", [429, byBudget]],
    ["a budget that is still being processed", [429, byBudget, { "retry-after": 10 }]],
    ["a webhook", [429, { message: "admission webhook denied the request" }]],
  ])("to an eviction from %s comes back at once", async (_, refusal) => {
    const { client } = await serverWith({ seconds: 60 }, refusal, found);
    await expect(client.send(eviction)).rejects.toMatchObject({ status: 429 });
  });

  test("to an eviction is tried again if it is throttling", async () => {
    const { client, requests } = await serverWith({}, throttled(0), found);
    await client.send(eviction);
    expect(requests).toHaveLength(2);
  });
});
