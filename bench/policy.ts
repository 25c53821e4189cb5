// What 5,000 pods and 500 NetworkPolicies cost the agent that both publishes their peers and enforces them.
import { connect } from "node:net";
import pLimit from "p-limit";
import { apiConnection, KubeClient } from "../src/clients/kube/client.ts";
import { credentialsIn } from "../src/clients/kube/kubeconfig.ts";
import { transaction } from "../src/policy/chains.ts";
import { compile } from "../src/policy/compile.ts";
import { summarisePod, summarisePolicy } from "../src/policy/objects.ts";
import { decodePeerSet } from "../src/policy/peer-sets.ts";
import { endpointsOf } from "../src/policy/sandbox.ts";
import { kubectlFor } from "../test/e2e/support/cli.ts";
import { Lab } from "../test/e2e/support/lab.ts";
import { networkPolicy, pod } from "../test/e2e/support/workloads.ts";
import { median, seconds } from "./measure.ts";

const [nodeCount, namespaceCount, appCount, podsOfEach] = [100, 50, 10, 10];
const upTo = (count) => Array.from({ length: count }, (_, index) => index);
const picks = (matchLabels) => ({ matchLabels });

/** Node 0 is real, and so are its 50 pods, one of each namespace. The rest are objects in the API. */
const pods = upTo(namespaceCount * appCount * podsOfEach).map((index) => {
  const [namespace, app] = [index % namespaceCount, Math.floor(index / namespaceCount) % appCount];
  const node = (Math.floor(index / namespaceCount) + 7 * namespace) % nodeCount;
  const { spec, ...rest } = pod(`pod-${index}`, {
    nodeName: node === 0 ? "cp" : `node-${node}`,
    tolerations: [{ operator: "Exists" }],
  });
  spec.containers[0].ports = [{ name: "web", containerPort: 8080 + (app % 2) }];
  const metadata = {
    name: `pod-${index}`,
    namespace: `ns-${namespace}`,
    labels: { app: `app-${app}`, shard: `${index % 7}` },
  };
  return { node, address: `10.244.${node}.${2 + namespace}`, object: { ...rest, metadata, spec } };
});

/** Each names 10 pods of its namespace, 100 of its team's namespaces, and 500 of the whole cluster by a named port. */
const policies = upTo(namespaceCount * appCount).map((index) => {
  const [namespace, app] = [index % namespaceCount, Math.floor(index / namespaceCount)];
  const other = (step) => picks({ app: `app-${(app + step) % appCount}` });
  const from = [
    { podSelector: other(1) },
    { namespaceSelector: picks({ team: `${namespace % 5}` }), podSelector: other(2) },
  ];
  const egress = [
    { to: [{ namespaceSelector: {}, podSelector: other(3) }], ports: [{ port: "web" }] },
    {
      to: [{ ipBlock: { cidr: "0.0.0.0/0", except: ["10.0.0.0/8"] } }],
      ports: [{ port: 443 }, { port: 8000, endPort: 9000 }],
    },
  ];
  return networkPolicy(
    `app-${app}`,
    { podSelector: other(0), ingress: [{ from, ports: [{ port: "web" }] }], egress },
    `ns-${namespace}`,
  );
});

const podPath = ({ metadata }) => `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;
const policyPath = ({ metadata }) =>
  `/apis/networking.k8s.io/v1/namespaces/${metadata.namespace}/networkpolicies/${metadata.name}`;

async function populate(api) {
  const limit = pLimit(3);
  const each = (items, work) => Promise.all(items.map((item) => limit(work, item)));
  await each(upTo(nodeCount).slice(1), (index) =>
    api.apply({ apiVersion: "v1", kind: "Node", metadata: { name: `node-${index}` } }),
  );
  await each(upTo(namespaceCount), async (index) => {
    const name = `ns-${index}`;
    await api.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels: { team: `${index % 5}` } } });
    await api.apply({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default", namespace: name } });
  });
  await each(policies, (policy) => api.apply(policy, policyPath(policy)));
  await each(pods, async ({ node, address, object }) => {
    await api.apply(object);
    if (node > 0)
      await api.patch(`${podPath(object)}/status`, {
        status: { phase: "Running", podIP: address, podIPs: [{ ip: address }] },
      });
  });
}

/** From the request until the kernel's last new rule. The host has this machine's clock. */
async function timeOf(lab, change) {
  const listen = `exec 3< <(timeout 60 stdbuf -oL nft monitor new rules); sleep 0.5; echo >/run/listening
    read -r <&3; last=$EPOCHREALTIME; while read -r -t 1.5 <&3; do last=$EPOCHREALTIME; done; echo $last; pkill -P $! || true`;
  const waiting = lab.sh("cp", listen);
  await lab.sh("cp", "until rm /run/listening 2>/dev/null; do sleep 0.1; done");
  const started = Date.now() / 1000;
  await change();
  return Number(await waiting) - started;
}

const lab = new Lab("bench");
try {
  await lab.boot("cp");
  lab.write({ controlPlanes: ["cp"] });
  await lab.keeladm.ok("apply");
  const kubectl = await kubectlFor(lab.keeladm);
  const credentials = credentialsIn((await lab.keeladm.ok("kubeconfig")).stdout, "the kubeconfig");
  const http = apiConnection(async () => connect(6443, lab.address("cp")), credentials);
  const api = new KubeClient(http, { seconds: 30, signal: new AbortController().signal });
  const peakMiB = async () =>
    Math.round(
      Number(await lab.sh("cp", "awk '/VmHWM/ { print $2 }' /proc/$(systemctl show -P MainPID keeladm-agent)/status")) /
        1024,
    );
  const idle = await peakMiB();
  await populate(api);
  await kubectl.ok(
    "wait",
    "--for=condition=Ready",
    "--timeout=300s",
    "pod",
    "--all-namespaces",
    "--field-selector=spec.nodeName=cp",
    "--all",
  );
  await lab.sh("cp", "sleep 10");
  const rules = await lab.sh("cp", "nft list table inet keeladm-policy | grep -cE 'accept|jump|drop|return'");

  const listed = async (path, pick, query) => (await api.list(path, pick, query)).items;
  const own = (await listed("/api/v1/pods", summarisePod, { fieldSelector: "spec.nodeName=cp" })).filter(Boolean);
  const live = await listed("/apis/networking.k8s.io/v1/networkpolicies", summarisePolicy);
  const sets = new Map(
    await listed("/api/v1/namespaces/keeladm-policy/configmaps", ({ metadata, data }) => [
      metadata.name,
      data["peers.json"],
    ]),
  );
  const listing = await lab.sh("cp", "nft list chains");
  const times = { compile: [], pod: [], policy: [] };
  const remote = pods.filter(({ node }) => node > 0);
  const isLocal = ({ metadata }) =>
    own.some(({ namespace, labels }) => namespace === metadata.namespace && labels.app === metadata.name);
  for (const round of upTo(9)) {
    const compiled = () => compile(live, endpointsOf([], own), (name) => decodePeerSet(sets.get(name)));
    times.compile.push(await seconds(() => [...transaction(compiled(), listing, false)]));
    times.pod.push(
      await timeOf(lab, () =>
        api.patch(podPath(remote[round * 501].object), { metadata: { labels: { app: "other" } } }),
      ),
    );
    const policy = policies.filter(isLocal)[round];
    times.policy.push(
      await timeOf(lab, () =>
        api.patch(policyPath(policy), { spec: { ingress: [{ ports: [{ port: 1000 + round }] }] } }),
      ),
    );
  }
  const loaded = await peakMiB();
  await lab.sh("cp", "systemctl restart keeladm-agent; sleep 30");
  http.close();

  const show = (values) => `median ${median(values).toFixed(2)} s, most ${Math.max(...values).toFixed(2)} s`;
  console.log(
    `${pods.length} pods, ${policies.length} policies, ${sets.size - 1} sets of peers, ${rules} rules on the node`,
  );
  console.log(`Compiling the node's rules: ${show(times.compile)}`);
  console.log(`From a distant pod's new label to the kernel: ${show(times.pod)}`);
  console.log(`From a changed policy to the kernel: ${show(times.policy)}`);
  console.log(
    `The agent's peak memory: ${idle} MiB before, ${loaded} MiB after, ${await peakMiB()} MiB when started anew`,
  );
} finally {
  await lab.close();
}
