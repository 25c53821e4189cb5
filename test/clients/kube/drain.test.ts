import { describe, expect, test } from "vitest";
import { drain, riskTo } from "../../../src/clients/kube/drain.ts";
import { clientOf } from "./scripted-server.ts";

const done = [200, {}];
const node = (status) => [200, { metadata: {}, spec: {}, status: { conditions: [{ type: "Ready", status }] } }];
const pods = (...items) => [200, { metadata: {}, items }];
const bare = { metadata: { name: "web", namespace: "shop" }, spec: { nodeName: "w1" }, status: { phase: "Running" } };
const ownedBy = (kind, controller = true) => ({
  ...bare,
  metadata: { ...bare.metadata, ownerReferences: [{ kind, controller }] },
});
const running = ownedBy("ReplicaSet");
const evicted = { ...running, metadata: { ...running.metadata, deletionTimestamp: "2030-01-01T00:00:00Z" } };
const within = (seconds) => ({ seconds, signal: new AbortController().signal });

describe.runIf(process.platform === "linux")("a drain", () => {
  test.each(["True", "False"])("waits for an evicted pod while the kubelet reports Ready as %s", async (ready) => {
    const { client } = await clientOf(node(ready), done, pods(evicted), node(ready));
    await expect(drain(client, "w1", within(0))).rejects.toThrow("shop/web is still stopping");
  });

  test("waits for one that has ended until its kubelet has let go of it, and not for a finalizer", async () => {
    const ended = (deletionGracePeriodSeconds) =>
      pods({ ...evicted, metadata: { ...evicted.metadata, deletionGracePeriodSeconds }, status: { phase: "Failed" } });
    const { client, requests } = await clientOf(node("True"), done, ended(30), node("True"), ended(0), done);
    await drain(client, "w1", within(60));
    expect(requests.filter((request) => request.includes("/pods?"))).toHaveLength(2);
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

  test("evicts nothing beside a pod with no controller, unless it is allowed to", async () => {
    const refusing = await clientOf(node("True"), done, pods(running, bare));
    await expect(drain(refusing.client, "w1", within(60))).rejects.toThrow("bring back its pods shop/web");
    expect(refusing.requests.join()).not.toContain("eviction");
    const allowed = await clientOf(node("True"), done, pods(bare), done, pods(), done);
    await drain(allowed.client, "w1", { ...within(60), deleteUnmanagedPods: true });
    expect(allowed.requests[3]).toMatch(/^POST .*\/web\/eviction/);
  });

  test("honours a disruption budget on a silent node too", async () => {
    const refusal = [429, { message: "the budget keep-one needs 1 healthy pod" }];
    const { client } = await clientOf(node("Unknown"), done, pods(running), refusal);
    await expect(drain(client, "w1", within(0))).rejects.toThrow(/shop\/web is held: .*keep-one/);
  });
});

test.each([
  ["no owner", bare, [{ unmanaged: true, hasEmptyDir: false }]],
  ["an owner that is no controller", ownedBy("ConfigMap", false), [{ unmanaged: true }]],
  ["an emptyDir", { ...running, spec: { nodeName: "w1", volumes: [{ emptyDir: {} }] } }, [{ hasEmptyDir: true }]],
  ["a controller", running, []],
  ["a static pod's mirror", ownedBy("Node"), []],
  ["no node", { ...bare, spec: {} }, []],
  ["nothing left to do", { ...bare, status: { phase: "Succeeded" } }, []],
])("what a pod with %s has at risk", (_, pod, risks) => {
  expect(riskTo(pod)).toMatchObject(risks);
});
