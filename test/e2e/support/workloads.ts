import { expect } from "vitest";

export const image = "images.invalid/busybox:1";
const anywhere = [{ key: "node-role.kubernetes.io/control-plane", operator: "Exists" }];

export const pod = (name, spec = {}, command = ["sleep", "3600"]) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name, labels: { app: name } },
  spec: {
    containers: [{ name: "main", image, command }],
    terminationGracePeriodSeconds: 1,
    tolerations: anywhere,
    ...spec,
  },
});

export const service = (name) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name },
  spec: { selector: { app: name }, ports: [{ port: 80 }] },
});

export const volumeOn = (node, claim) => ({
  apiVersion: "v1",
  kind: "PersistentVolume",
  metadata: { name: claim },
  spec: {
    accessModes: ["ReadWriteOnce"],
    capacity: { storage: "1Gi" },
    claimRef: { namespace: "default", name: claim },
    hostPath: { path: `/var/lib/volumes/${claim}` },
    nodeAffinity: {
      required: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [node] }] }],
      },
    },
  },
});

export const serve = ["sh", "-c", "echo hello >/tmp/index.html && exec httpd -f -v -h /tmp"];

/** Two web servers, of which a disruption budget keeps one. Each serves on for a moment after it has left its Service. */
export function guardedService(name) {
  const { metadata, spec } = pod(name, { terminationGracePeriodSeconds: 8, tolerations: [] }, serve);
  Object.assign(spec.containers[0], {
    readinessProbe: { tcpSocket: { port: 80 }, periodSeconds: 1 },
    lifecycle: { preStop: { sleep: { seconds: 6 } } },
  });
  const selector = { matchLabels: metadata.labels };
  return [
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: { replicas: 2, selector, template: { metadata, spec } },
    },
    { apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata, spec: { minAvailable: 1, selector } },
    service(name),
  ];
}

export async function startPods(kubectl, ...objects) {
  await expect.poll(() => kubectl.ok("get", "serviceaccount", "default")).toContain("default");
  await kubectl.apply(...objects);
  const pods = objects.filter(({ kind }) => kind === "Pod").map(({ metadata }) => metadata.name);
  await kubectl.ok("wait", "--for=condition=Ready", "--timeout=240s", "pod", ...pods);
}

/** Starts the pod `NAME-0` on a node. It has a controller, so a drain may evict it; the next then waits for that node. */
export async function startControlledPod(kubectl, name, node) {
  const { metadata, spec } = pod(name, { nodeSelector: { "kubernetes.io/hostname": node } });
  await kubectl.apply({
    apiVersion: "apps/v1",
    kind: "StatefulSet",
    metadata,
    spec: { serviceName: name, selector: { matchLabels: metadata.labels }, template: { metadata, spec } },
  });
  await kubectl.ok("rollout", "status", `statefulset/${name}`, "--timeout=240s");
  return kubectl.json("get", "pod", `${name}-0`);
}

/** Has a pod fetch a page from a pod on another node, by its Service's name, and returns what each end saw. */
export async function fetchAcrossNodes(kubectl, from, to) {
  const [client, server] = [`client-${from}`, `server-${to}`];
  await startPods(kubectl, pod(client, { nodeName: from }), pod(server, { nodeName: to }, serve), service(server));
  // One success proves little: for a while after a node has gone, its DNS pod is still one of that Service's endpoints.
  const fetchPage = `timeout 5 wget -qO- http://${server}.default.svc.cluster.local`;
  const tenTimes = `for _ in $(seq 9); do ${fetchPage} >/dev/null; done; ${fetchPage}`;
  let page;
  await expect.poll(async () => (page = await kubectl.ok("exec", client, "--", "sh", "-ec", tenTimes))).toBe("hello");
  const seen = {
    page,
    serverLog: await kubectl.ok("logs", server),
    clientAddress: (await kubectl.json("get", "pod", client)).status.podIP,
  };
  await kubectl.ok("delete", `pod/${client}`, `pod/${server}`, `service/${server}`);
  return seen;
}

export async function readyNodes(kubectl) {
  const { items } = await kubectl.json("get", "nodes");
  const isReady = ({ status }) =>
    status.conditions.some(({ type, status: value }) => type === "Ready" && value === "True");
  return items.filter(isReady).map(({ metadata }) => metadata.name);
}

/** Without the controller manager's own, which it lifts only some seconds after a node is Ready. */
export const taintsOf = ({ spec }) => (spec.taints ?? []).filter(({ key }) => key !== "node.kubernetes.io/not-ready");

export const etcdctl =
  "cd /etc/kubernetes/pki/etcd && etcdctl --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key";

/** Asks etcd with its own client, past keeladm. */
export const listEtcdMembers = `${etcdctl} member list -w json`;

export const votersIn = (json) =>
  JSON.parse(json)
    .members.filter(({ isLearner }) => !isLearner)
    .map(({ name }) => name)
    .sort();

/** The ids of a control plane's processes, by name. One that changes has restarted. */
export async function processesOn(lab, name) {
  const listed = await lab.sh(
    name,
    "ps -o pid=,args= -C etcd,kube-apiserver,kube-controller,kube-scheduler,kubelet,containerd",
  );
  return Object.fromEntries(
    [...listed.matchAll(/(\d+) (?:\S*\/)?([\w-]+).*/g)].map(([, pid, program]) => [program, pid]),
  );
}

/** What restarts on each of the hosts while `work` runs. */
export async function restartsDuring(lab, names, work) {
  const look = () => Promise.all(names.map((name) => processesOn(lab, name)));
  const before = await look();
  await work();
  const after = await look();
  return Object.fromEntries(names.map((name, index) => [name, restartedBetween(before[index], after[index])]));
}

export const restartedBetween = (before, after) =>
  Object.keys(before)
    .filter((name) => before[name] !== after[name])
    .sort();

/** Asks one API server whether it is live, and expects its certificate to have `name`. */
export const pingAs = (kubectl, address, name) =>
  kubectl.attempt(`--server=https://${address}:6443`, `--tls-server-name=${name}`, "get", "--raw=/livez/ping");

/** What etcd holds for a Secret of the namespace `default`, read with its own client. */
export const storedSecret = (lab, node, name) =>
  lab.sh(node, `${etcdctl} get /registry/secrets/default/${name} --print-value-only | tr -cd '[:print:]'`);

export const networkPolicy = (name, spec, namespace = "default") => ({
  apiVersion: "networking.k8s.io/v1",
  kind: "NetworkPolicy",
  metadata: { name, namespace },
  spec: { podSelector: {}, ...spec },
});

/** etcd's present one. */
export const revisionOf = async (kubectl) =>
  Number(JSON.parse(await kubectl.ok("get", "--raw", "/api/v1/configmaps?limit=1")).metadata.resourceVersion);
