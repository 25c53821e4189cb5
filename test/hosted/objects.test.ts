import { statSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { literal } from "../../src/kubeadm/hosted/flags.ts";
import { scheduleOf } from "../../src/resources/hosted/objects/upkeep.ts";
import { describe, revisionOf, wantedObjects, wantedPods } from "../../src/resources/hosted/objects/wanted.ts";
import { desired, hostedState } from "./states.ts";

const seeded = { seed: 17, numRuns: 200 };
const revisions = (state) => Object.entries(wantedPods(state, desired)).map(([part, pods]) => [part, revisionOf(pods)]);
const restarting = (state, before = hostedState()) =>
  revisions(state).flatMap(([part, revision], index) => (revision === revisions(before)[index][1] ? [] : part));
const withFlag = (component, name, value) =>
  hostedState({ spec: { kubernetes: { [component]: { extraArgs: { [name]: value } } } } });

test("a change restarts only the pods that it concerns", () => {
  expect(restarting(hostedState())).toEqual([]);
  expect(restarting(withFlag("apiServer", "event-ttl", "2h"))).toEqual(["api"]);
  expect(restarting(withFlag("scheduler", "v", "2"))).toEqual(["controllers"]);
  expect(restarting(withFlag("etcd", "log-level", "warn"))).toEqual(["etcd"]);
  expect(restarting(hostedState({ hosted: { replicas: 5 } }))).toEqual(["api"]);
  expect(restarting({ ...hostedState(), keys: { "etcd/ca.crt": "new" } })).toEqual(["etcd", "api"]);
  expect(restarting({ ...hostedState(), keys: { "sa.key": "new" } })).toEqual(["api", "controllers"]);
});

test("no pod that serves gets the key of etcd's CA or the front proxy's, and only the controller manager the cluster's", () => {
  const holders = Object.values(wantedPods(hostedState(), desired)).flatMap(({ template }) =>
    template.spec.volumes.flatMap(({ name, projected }) =>
      (projected?.sources ?? []).flatMap(({ secret }) =>
        secret.items.filter(({ key }) => key.endsWith("ca.key")).map(({ key }) => [name, key]),
      ),
    ),
  );
  expect(holders).toEqual([["kube-controller-manager", "ca.key"]]);
});

test("every object has its cluster's label, and a name that Kubernetes takes, at the longest name that a cluster may have", () => {
  const name = "a".repeat(40);
  const objects = wantedObjects(hostedState({ name, hosted: { replicas: 7 } }), desired);
  for (const { kind, metadata } of objects) {
    expect(metadata).toMatchObject({ namespace: name, labels: { "keeladm/hosted": name } });
    // A controller adds eleven characters to these, and puts the result in a label.
    expect(metadata.name.length).toBeLessThanOrEqual({ CronJob: 52, StatefulSet: 52, Service: 63 }[kind] ?? 253);
  }
  expect(new Set(objects.map(describe)).size).toBe(objects.length);
  expect(() => hostedState({ name: `${name}a` })).toThrow("40");
});

test.each(["sidecar", "upkeep"])("the program %s fits in a ConfigMap, with room to grow", (name) => {
  expect(statSync(`dist/${name}.mjs`).size).toBeLessThan(0.9 * 2 ** 20);
});

test("a flag's value reaches its program as it was written, past the kubelet's variables", () => {
  const expand = (text) => text.replace(/\$\$|\$\(POD_NAME\)/g, (found) => (found === "$$" ? "$" : "a-pod"));
  const texts = fc.array(fc.constantFrom("$", "$(POD_NAME)", "$&", "(", "a")).map((parts) => parts.join(""));
  fc.assert(
    fc.property(texts, (text) => expand(literal(text)) === text),
    seeded,
  );
  const { command } = wantedPods(withFlag("apiServer", "oidc-username-prefix", "$(POD_NAME)"), desired).api.template
    .spec.containers[0];
  expect(command.map(expand)).toContain("--oidc-username-prefix=$(POD_NAME)");
});

test("the upkeep runs at least hourly, and at least four times in a period of four minutes or more", () => {
  const property = (cluster, everySeconds) => {
    const [, first, step = 60] = /^(\d+)(?:-59\/(\d+))? \* \* \* \*$/.exec(
      scheduleOf({ cluster, namespace: "a" }, everySeconds),
    );
    expect(Number(first)).toBeLessThan(Number(step));
    expect(step * 60).toBeLessThanOrEqual(Math.min(3600, Math.max(60, everySeconds / 4)));
  };
  fc.assert(fc.property(fc.string(), fc.integer({ min: 1, max: 30_000 }), property), seeded);
});
