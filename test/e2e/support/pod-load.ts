import { readFileSync } from "node:fs";
import { expect, vi } from "vitest";
import { rbac } from "../../../src/clients/kube/rbac.ts";
import { pod } from "./workloads.ts";

/** A pod that runs `source` with its node's own Node, and has that node's kubectl too. Its files are in the node's /var/NAME. */
export async function nodePod(lab, node, name, source) {
  await lab.sh(node, `mkdir -p /var/${name}; cat >/var/${name}/main.mjs`, source);
  const mounts = Object.entries({
    "/usr": "/usr",
    "/lib": "/usr/lib",
    "/lib64": "/usr/lib64",
    [`/${name}`]: `/var/${name}`,
  });
  const volumes = mounts.map(([, path], index) => ({ name: `v${index}`, hostPath: { path } }));
  const made = pod(name, { nodeSelector: { "kubernetes.io/hostname": node }, volumes }, [
    "/usr/bin/node",
    `/${name}/main.mjs`,
  ]);
  made.spec.containers[0].volumeMounts = mounts.map(([mountPath], index) => ({ name: `v${index}`, mountPath }));
  return made;
}

/** A pod that writes and reads through the API with its service account. No drain moves it. */
export async function startPodLoad(lab, kubectl, node) {
  const template = await nodePod(lab, node, "load", readFileSync(new URL("pod-load.mjs", import.meta.url), "utf8"));
  const metadata = { name: "load", namespace: "load" };
  await kubectl.apply(
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "load" } },
    ...rbac(metadata, "edit", [{ kind: "ServiceAccount", name: "default", namespace: "load" }]).map((binding) => ({
      ...binding,
      roleRef: { ...binding.roleRef, kind: "ClusterRole" },
    })),
    {
      apiVersion: "apps/v1",
      kind: "DaemonSet",
      metadata,
      spec: {
        selector: { matchLabels: template.metadata.labels },
        template: { metadata: template.metadata, spec: template.spec },
      },
    },
  );
  // A power cut can leave half a line.
  const since = async (time = 0) =>
    ((await lab.sh(node, "cat /var/load/outcomes")).match(/\{"at".*\}$/gm) ?? [])
      .map((line) => JSON.parse(line))
      .filter(({ at }) => at >= time);
  const awaitWrite = (time = Date.now()) =>
    vi.waitFor(
      async () => expect(await since(time)).toContainEqual(expect.objectContaining({ written: expect.any(String) })),
      { timeout: 90_000, interval: 500 },
    );
  await awaitWrite();
  return { since, awaitWrite };
}

const aboutCredentials = /Unauthorized|x509|tls:|certificate|^40[13] /;

/** Whatever was refused for its credentials since `time`: by the pod's word, the kubelets' and the API servers' own. */
export async function refusalsSince(time, { lab, load, controlPlanes, nodes }) {
  const ofPod = (await load.since(time)).filter(({ failure = "" }) => aboutCredentials.test(failure));
  const journal = `journalctl -u kubelet -o cat --since @${Math.floor(time / 1000)} | grep -E 'Unauthorized|x509' || true`;
  const audit = `grep -h '"code":401' /var/log/kubernetes/audit/*.log || true`;
  const linesOn = async (names, command) =>
    (await Promise.all(names.map((name) => lab.atConsole(name, command)))).flatMap((text) => text.match(/.+/g) ?? []);
  const audited = (await linesOn(controlPlanes, audit)).map((line) => JSON.parse(line));
  return [
    ...ofPod,
    ...(await linesOn(nodes, journal)),
    ...audited.filter(({ stageTimestamp }) => Date.parse(stageTimestamp) >= time),
  ];
}

/** The writes that the API acknowledged to the pod, and does not have. */
export async function lostWrites(load, kubectl) {
  const acknowledged = (await load.since()).flatMap(({ written }) => written ?? []);
  const stored = await kubectl.ok("get", "configmaps", "--namespace=load", "-o", "name");
  return acknowledged.filter((name) => !stored.includes(name));
}

/** But for a write that has crossed its server's GOAWAY on the wire, which was not acted on, and which kubectl's proxy cannot send again. */
export const failuresSince = async (load, time) =>
  (await load.since(time)).filter(({ failure }) => failure && !failure.includes("graceful shutdown GOAWAY"));
