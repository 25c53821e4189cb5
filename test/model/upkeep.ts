// What the changes of `reboot`, `patch`, `rotate` and etcd's care do to the model.

import assert from "node:assert/strict";
import { KeeladmError } from "../../src/errors.ts";
import { components } from "../../src/kubeadm/paths.ts";
import { runsPod } from "./world.ts";

/** Which of a rotation's two keys a host accepts, and which it presents. */
export const keyUse = (host, key) => host.keyUse?.[key] ?? { accepts: ["old"], presents: "old" };
const setUse = (host, key, change) => (host.keyUse = { ...host.keyUse, [key]: { ...keyUse(host, key), ...change } });
const mark = (host, key, progress) => (host.rotations = { ...host.rotations, [key]: progress });

/** Throws if an API server would refuse what a node that runs presents. Only control planes write Secrets. */
export function checkKeys(world, key) {
  const running = [...world.hosts.values()].filter((host) => host.up && host.record);
  const servers = running.filter((host) => runsPod(host, "kube-apiserver"));
  const presented = [
    ...(key === "secrets-key" ? servers : running).map((host) => keyUse(host, key).presents),
    ...(key === "secrets-key" ? [world.secretsUnder ?? "old"] : []),
  ];
  for (const server of servers)
    for (const each of presented)
      assert(keyUse(server, key).accepts.includes(each), `${server.hostName} refuses the ${each} ${key}`);
}

function* restart(host, names) {
  const stopped = names.includes("etcd") ? [...names, "kube-apiserver"] : names;
  Object.assign(host, { interrupted: "restart", manifests: components.filter((name) => !stopped.includes(name)) });
  yield;
  host.manifests = components;
  yield;
  host.interrupted = undefined;
}

const hostStep = (step, change) =>
  function* ({ world, host }, { rotation: { key, restarts }, id }) {
    assert.equal(host.rotations[key].id, id, "it has other keys than the rest");
    setUse(host, key, change);
    if (key === "ca" && step === "switched")
      host.certificates = host.certificates.map((each) => (each.name === "ca" ? { ...each, pem: world.newCa } : each));
    yield* restart(host, restarts[step]);
    checkKeys(world, key);
    mark(host, key, { id, step });
  };

const clusterStep = (step, work?) =>
  function* ({ world }, { rotation: { key }, names, id }) {
    work?.(world);
    for (const name of names) {
      yield;
      mark(world.host(name), key, { id, step });
    }
  };

/** A host that is on its way down or up. */
function* boot({ world, name, host }) {
  host.up = false;
  host.isBooting = !host.neverBoots;
  world.boots.push(name);
  yield;
  finishBoot(world, host);
}

export function finishBoot(world, host) {
  if (host.isBooting)
    Object.assign(host, { up: true, isBooting: false, bootId: world.unique("boot"), newerThanBoot: [] });
  if (!host.up) throw new KeeladmError("gave up waiting for it to come back");
  world.settle();
}

export const upkeepEffects = {
  "reclaim-etcd-space"({ world }) {
    if (world.members.some(({ address }) => (world.hosts.get(address).quota ?? 0) < (world.liveBytes ?? 0)))
      throw new KeeladmError("etcd is still full");
    for (const member of world.members) member.fault = undefined;
  },
  *"raise-etcd-quota"({ host }, { record }) {
    yield* restart(host, ["etcd"]);
    Object.assign(host, { record, quota: Number(record.controlPlane.etcd.local.extraArgs.at(-1).value) });
  },
  "defragment-etcd"({ world }, { id }) {
    assert(world.leader !== id || world.voters.length === 1, "the leader pauses");
    const member = world.members.find((each) => each.id === id);
    member.store = { ...member.store, bytes: member.store.usedBytes };
  },
  "finish-restart"({ host }) {
    Object.assign(host, { manifests: components, interrupted: undefined });
  },

  "request-reboots"({ world }, request) {
    world.rebootRequest = request;
  },
  "finish-reboots"({ world }) {
    world.rebootRequest = undefined;
  },
  *"reboot-host"(subject, { bootId }) {
    const { world, name, host } = subject;
    assert(world.nodes.size === 1 || world.nodes.get(name).unschedulable, "it is not drained");
    assert(world.voters.length === 1 || world.leader !== world.memberAt(host.record.address)?.id, "it leads etcd");
    assert.equal(host.bootId, bootId);
    yield* boot(subject);
  },
  "await-reboot": ({ world, host }) => finishBoot(world, host),
  "patch-host"({ host }) {
    if (host.hasNewKernel) Object.assign(host, { hasNewKernel: false, newerThanBoot: ["/boot/vmlinuz"] });
  },

  *"make-keys"({ world }, { rotation: { key }, names }) {
    const id = key === "ca" ? world.newCaId : world.unique("key");
    for (const host of names.map((name) => world.host(name))) {
      assert.deepEqual(keyUse(host, key).accepts, ["old"], "keys that are in use are made anew");
      mark(host, key, undefined);
      yield;
      mark(host, key, { id, step: "prepared" });
      yield;
    }
  },
  "trust-new-key": hostStep("trusted", { accepts: ["old", "new"] }),
  "use-new-key": hostStep("switched", { presents: "new" }),
  "drop-old-key": hostStep("dropped", { accepts: ["new"] }),
  "publish-ca": clusterStep("announced"),
  "renew-token-secrets": clusterStep("announced"),
  "end-old-credentials": clusterStep("moved"),
  "end-old-tokens": clusterStep("moved"),
  "rewrite-secrets": clusterStep("moved", (world) => (world.secretsUnder = "new")),
  *"change-ca"({ world, host }, { ca }) {
    assert.equal(ca, world.newCa);
    host.trusted = [...new Set([...host.trusted, ca])];
    yield;
    setUse(host, "ca", { presents: "new" });
    checkKeys(world, "ca");
    yield;
    host.trusted = [ca];
  },
  *"renew-tokens"({ world, host }, id) {
    setUse(host, "service-account-key", { presents: "new" });
    checkKeys(world, "service-account-key");
    yield;
    host.renewedTokens = id;
  },
  *"finish-rotation"({ world }, { rotation: { key }, names }) {
    for (const name of names) {
      mark(world.host(name), key, undefined);
      yield;
    }
  },
};
