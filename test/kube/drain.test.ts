import { describe, expect, test } from "vitest";
import { drain } from "../../src/kube/drain.ts";
import { clientOf } from "./scripted-server.ts";

const done = [200, {}];
const node = (status) => [200, { metadata: {}, spec: {}, status: { conditions: [{ type: "Ready", status }] } }];
const pods = (...items) => [200, { metadata: {}, items }];
const running = { metadata: { name: "web", namespace: "shop" }, status: { phase: "Running" } };
const evicted = { ...running, metadata: { ...running.metadata, deletionTimestamp: "2030-01-01T00:00:00Z" } };
const within = (seconds) => ({ seconds, signal: new AbortController().signal });

describe.runIf(process.platform === "linux")("a drain", () => {
  test.each(["True", "False"])("waits for an evicted pod while the kubelet reports Ready as %s", async (ready) => {
    const { client } = await clientOf(node(ready), done, pods(evicted), node(ready));
    await expect(drain(client, "w1", within(0))).rejects.toThrow("shop/web is still stopping");
  });

  test("ends once the pods of a silent node are evicted", async () => {
    const { client, requests } = await clientOf(
      node("True"),
      done,
      pods(running),
      done,
      pods(evicted),
      node("Unknown"),
      done,
    );
    await drain(client, "w1", within(60));
    expect(requests[3]).toMatch(/^POST .*\/web\/eviction/);
    expect(requests.at(-1)).toContain('"keeladm/drained":"true"');
  });

  test("honours a disruption budget on a silent node too", async () => {
    const refusal = [429, { message: "the budget keep-one needs 1 healthy pod" }];
    const { client } = await clientOf(node("Unknown"), done, pods(running), refusal);
    await expect(drain(client, "w1", within(0))).rejects.toThrow(/shop\/web is held: .*keep-one/);
  });
});
