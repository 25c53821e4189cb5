import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { allows, namespaceNames, policyArbitrary } from "../policy/support.ts";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { networkPolicy, pod, service } from "./support/workloads.ts";

const lab = new Lab("policy");
const nodes = ["cp", "w"];
let kubectl;

const write = (network = {}) =>
  lab.write({
    controlPlanes: ["cp"],
    workers: ["w"],
    control: { schedulable: true },
    spec: { network: { podCIDRs: ["10.244.0.0/16", "fd00:10:244::/56"], ...network } },
  });

const ports = [80, 81, 82];
const namespaces = { one: { tier: "a" }, two: { tier: "b", app: "a" } };

/** `web` is the number of its port of that name. */
function server(name, namespace, nodeName, labels, web) {
  const { spec, ...rest } = pod(name, { nodeName }, [
    "sh",
    "-c",
    `for port in ${ports.join(" ")}; do httpd -p $port; done; sleep 3600`,
  ]);
  spec.containers[0].ports = [{ name: "web", containerPort: web }];
  return { ...rest, spec, metadata: { name, namespace, labels } };
}

const servers = [
  server("a", "one", "cp", { app: "a" }, 80),
  server("b", "one", "w", { app: "b", tier: "a" }, 82),
  server("c", "two", "w", { app: "a", tier: "b" }, 81),
  server("d", "two", "cp", {}, 80),
];
const livePods = async () =>
  (await kubectl.json("get", "pods", "--all-namespaces")).items.filter(
    ({ metadata }) => metadata.namespace in namespaces,
  );
const addressOf = async (name) => (await livePods()).find(({ metadata }) => metadata.name === name).status.podIP;
const namespaceOf = (name) => servers.find(({ metadata }) => metadata.name === name)?.metadata.namespace ?? "one";
const sh = (name, line) => kubectl.ok("exec", `--namespace=${namespaceOf(name)}`, name, "--", "sh", "-c", line);
const knock = (address, port) => `nc -w 1 ${address} ${port} </dev/null 2>/dev/null`;
const reaches = async (name, address, port = 80) =>
  (await sh(name, `${knock(address, port)} && echo yes || true`)) === "yes";

async function setPolicies(...policies) {
  await kubectl.ok("delete", "networkpolicies", "--all", "--all-namespaces");
  if (policies.length > 0) await kubectl.apply(...policies);
}
const denyAll = networkPolicy("deny-all", { policyTypes: ["Ingress", "Egress"] }, "one");
const awaitReady = (namespace) =>
  kubectl.ok("wait", "--for=condition=Ready", "--timeout=240s", `--namespace=${namespace}`, "pod", "--all");

beforeAll(async () => {
  await lab.boot(...nodes);
  for (const [index, name] of nodes.entries())
    await lab.sh(name, `ip address add 2001:db8:f::2${index}/64 dev eth0 nodad`);
  write();
  await lab.keeladm.ok("apply");
  kubectl = await kubectlFor(lab.keeladm);
  await kubectl.apply(
    ...Object.entries(namespaces).map(([name, labels]) => ({
      apiVersion: "v1",
      kind: "Namespace",
      metadata: { name, labels },
    })),
  );
  for (const namespace of namespaceNames)
    await kubectl.ok("wait", "--for=create", `--namespace=${namespace}`, "serviceaccount/default");
  await kubectl.apply(...servers);
  for (const namespace of namespaceNames) await awaitReady(namespace);
});
afterAll(() => lab.close());

test("under seeded policies, real connections in both families go through just where a plain reading allows them", async () => {
  const pods = await livePods();
  const [v4, v6] = pods[0].status.podIPs.map(({ ip }) => ip);
  const blocks = [
    { cidr: "10.244.0.0/16", except: [`${v4}/32`] },
    { cidr: "::/0", except: [`${v6}/128`] },
    { cidr: "10.244.1.0/24" },
  ];
  const attemptsOf = (from) =>
    pods
      .filter((to) => to !== from)
      .flatMap((to) =>
        [0, 1].flatMap((family) =>
          ports.map((port) => ({
            from: from.status.podIPs[family].ip,
            to: to.status.podIPs[family].ip,
            port,
            protocol: "TCP",
          })),
        ),
      );
  const show = ({ from, to, port }) => `${from} ${to} ${port}`;
  const connected = async (from) => {
    const lines = attemptsOf(from).map((attempt) => `(${knock(attempt.to, attempt.port)} && echo ${show(attempt)}) &`);
    return (await sh(from.metadata.name, `${lines.join("\n")} wait`)).split("\n").filter(Boolean);
  };

  const outcomes = new Set();
  for (const sample of fc.sample(fc.array(policyArbitrary(blocks, ["TCP"]), { minLength: 2, maxLength: 4 }), {
    seed: 15,
    numRuns: 15,
  })) {
    const policies = sample.map(({ metadata, spec }, index) =>
      networkPolicy(`policy-${index}`, spec, metadata.namespace),
    );
    await setPolicies(...policies);
    const expected = pods
      .flatMap(attemptsOf)
      .filter((attempt) => allows({ pods, namespaces, policies }, attempt))
      .map(show);
    await expect
      .poll(async () => new Set((await Promise.all(pods.map(connected))).flat()), { timeout: 30_000 })
      .toEqual(new Set(expected));
    outcomes.add(expected.join());
  }
  expect(outcomes.size).toBeGreaterThan(9);
});

test("a policy holds through a Service and for UDP, and follows labels", async () => {
  const [a, dns] = [service("a"), { namespaceSelector: {}, podSelector: { matchLabels: { "k8s-app": "kube-dns" } } }];
  await kubectl.apply({ ...a, metadata: { name: "a", namespace: "one" } });
  const looksUp = async () =>
    (await sh("b", "timeout 2 nslookup -type=a a.one.svc.cluster.local || true")).includes("Name:");
  await setPolicies(denyAll);
  await expect.poll(looksUp).toBe(false);
  const friends = [{ podSelector: { matchLabels: { friend: "yes" } } }];
  const egress = [{ to: [dns], ports: [{ port: "dns", protocol: "UDP" }] }, { to: [{ podSelector: {} }] }];
  await kubectl.apply(networkPolicy("some", { egress, ingress: [{ from: friends }] }, "one"));
  await expect.poll(looksUp).toBe(true);
  expect([await reaches("b", "a.one.svc.cluster.local"), await reaches("a", "a.one.svc.cluster.local")]).toEqual([
    false,
    true,
  ]);
  await kubectl.ok("label", "--namespace=one", "pod", "b", "friend=yes");
  await expect.poll(() => reaches("b", "a.one.svc.cluster.local")).toBe(true);
});

test("an isolated pod reaches neither the API nor its node, while its node still reaches it", async () => {
  const kubelet = [lab.address("w"), 10250];
  const attempts = () =>
    Promise.all([reaches("a", "10.96.0.1", 443), reaches("b", ...kubelet), reaches("c", ...kubelet)]);
  await setPolicies();
  await expect.poll(attempts).toEqual([true, true, true]);
  await setPolicies(denyAll);
  await expect.poll(attempts).toEqual([false, false, true]);
  await lab.sh("w", `exec 3<>/dev/tcp/${await addressOf("b")}/80`);
});

test("no pod gets round a policy by a link-local address, or by one that is not its own", async () => {
  const [address, linkLocal] = [
    await addressOf("b"),
    await sh("b", "ip -6 address show dev eth0 | grep -o 'fe80[0-9a-f:]*'"),
  ];
  const inC = async (line) => {
    const id = (await livePods())
      .find(({ metadata }) => metadata.name === "c")
      .status.containerStatuses[0].containerID.split("//")[1];
    return lab.sh(
      "w",
      `nsenter --net --target "$(ctr -n k8s.io tasks list | awk '/${id}/ {print $2}')" bash -c '${line}' && echo yes || true`,
    );
  };
  const borrowed = address.replace(/\d+$/, "200");
  await inC(`ip address add ${borrowed}/24 dev eth0`);
  const tricks = async () => [
    await reaches("c", `${linkLocal}%eth0`),
    (await inC(`curl -s -o /dev/null -m 1 --interface ${borrowed} ${address}`)) === "yes",
  ];
  await setPolicies();
  await expect.poll(tricks).toEqual([true, true]);
  await setPolicies(
    networkPolicy("borrowed", { ingress: [{ from: [{ ipBlock: { cidr: `${borrowed}/32` } }] }] }, "one"),
  );
  await expect.poll(() => reaches("c", address)).toBe(false);
  expect(await tricks()).toEqual([false, false]);
});

test("a pod that is made with its policy is closed from its first packet, and waits while the agent is away", async () => {
  await setPolicies();
  const target = await addressOf("d");
  const eager = (name) => {
    const { metadata, ...rest } = pod(name, { nodeName: "w", restartPolicy: "Never" }, [
      "sh",
      "-c",
      `${knock(target, 80)} && echo open || echo closed`,
    ]);
    return { ...rest, metadata: { ...metadata, namespace: "one" } };
  };
  const saidBy = async (name) => (await kubectl.attempt("logs", "--namespace=one", name)).stdout.trim();
  await kubectl.apply(eager("before"));
  await expect.poll(() => saidBy("before")).toBe("open");
  await kubectl.apply(denyAll, eager("beside"));
  await expect.poll(() => saidBy("beside")).not.toBe("");
  expect(await saidBy("beside")).toBe("closed");

  await setPolicies();
  await expect.poll(() => lab.sh("w", "nft list chains")).not.toContain("keeladm-policy");
  await lab.sh("w", "systemctl stop keeladm-agent");
  await kubectl.apply(denyAll, eager("meanwhile"));
  const waiting =
    "cd /run/keeladm/sandboxes; for each in *.request; do [[ -e ${each%.*}.result ]] || grep -o 'POD_NAME=[a-z]*' $each; done";
  await expect.poll(() => lab.sh("w", waiting)).toBe("POD_NAME=meanwhile");
  await lab.sh("w", "systemctl start keeladm-agent");
  await expect.poll(() => saidBy("meanwhile")).not.toBe("");
  expect(await saidBy("meanwhile")).toBe("closed");
});

test("the rules come back after a flush, and a node can read no other node's pods", async () => {
  await lab.sh("w", "nft delete table inet keeladm-policy");
  await expect.poll(() => lab.sh("w", "nft list chains inet")).toContain("to-pods");
  expect(await reaches("b", await addressOf("d"))).toBe(false);
  for (const words of [
    "get pods --all-namespaces",
    "get pod --namespace=one a",
    "get namespaces",
    "create configmap --namespace=keeladm-policy x",
  ])
    expect(await lab.sh("w", `kubectl --kubeconfig /etc/kubernetes/kubelet.conf ${words} 2>&1 || true`)).toContain(
      "orbidden",
    );
});

test("ending and starting the enforcement is confirmed first, and pods that started without it are covered", async () => {
  write({ enforcePolicies: false });
  expect(await lab.keeladm.attempt("apply")).toMatchObject({ status: 4 });
  await lab.keeladm.ok("apply", "--yes");
  await kubectl.apply(server("e", "one", "w", {}, 80));
  await kubectl.ok("wait", "--for=condition=Ready", "--namespace=one", "pod", "e");
  expect(await reaches("d", await addressOf("e"))).toBe(true);

  write();
  expect((await lab.keeladm.attempt("plan")).stdout).toContain("cut what they deny: one/deny-all");
  expect(await lab.keeladm.attempt("apply")).toMatchObject({ status: 4 });
  await lab.keeladm.ok("apply", "--yes");
  await expect.poll(async () => reaches("d", await addressOf("e"))).toBe(false);
  expect(await lab.keeladm.json("plan")).toMatchObject({ actions: [] });
});
