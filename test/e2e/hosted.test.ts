import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { localKubeconfigPath } from "../../src/operations/local/clusters.ts";
import { newAuthority } from "../clients/kube/pki.ts";
import { keeladmWith, kubectlWith } from "./support/cli.ts";
import { startHosting, upCluster } from "./support/hosting.ts";
import { previousVersion, scratchFolder, version } from "./support/machine.ts";
import { failuresSince, lostWrites, nodePod, startPodLoad } from "./support/pod-load.ts";
import { fetchAcrossNodes, pod, readyNodes, serve, service, startPods } from "./support/workloads.ts";

// Two clusters of `keeladm up`, whose control planes are pods in a third.
let dev, a, b, load;

const kubeconfigOf = ({ name }) => parse(readFileSync(localKubeconfigPath(name), "utf8"));
const statusOf = (lab, node, request) =>
  lab.sh(node, `curl -s -o /dev/null -w '%{http_code}' --insecure --max-time 3 ${request} || true`);

beforeAll(async () => {
  dev = await startHosting();
  a = await upCluster("team-a", "--hosted-on", "dev", "--kubernetes-version", previousVersion);
  b = await upCluster("team-b", "--hosted-on", "dev");
});

afterAll(async () => {
  for (const name of ["team-a", "team-b", "dev"]) await keeladmWith(["--name", name]).ok("down");
});

test("two clusters answer at one address, each with its own worker and version", async () => {
  for (const [tenant, at] of [
    [a, previousVersion],
    [b, version],
  ]) {
    expect(kubeconfigOf(tenant).clusters[0].cluster.server).toBe(`https://${dev.gateway.host}:443`);
    expect((await tenant.kubectl.json("version")).serverVersion.gitVersion).toBe(`v${at}`);
    expect(await readyNodes(tenant.kubectl)).toEqual(["worker-1"]);
    expect(await tenant.kubectl.ok("get", "nodes", "-o", "wide")).toContain(tenant.lab.address("worker-1"));
    expect(await tenant.keeladm.json("status")).toMatchObject({ healthy: true, hosted: { namespace: tenant.name } });
    expect(await tenant.keeladm.json("plan")).toMatchObject({ actions: [], warnings: [] });
  }
});

test("the pods meet the restricted standard, ask for resources, and have no token of the hosting cluster", async () => {
  const { labels } = (await dev.kubectl.json("get", "namespace", "team-a")).metadata;
  expect(labels["pod-security.kubernetes.io/enforce"]).toBe("restricted");
  const pods = await dev.pods("team-a");
  expect(pods.map(({ status }) => status.qosClass)).toEqual(["Burstable", "Burstable", "Burstable"]);
  expect(JSON.stringify(pods)).not.toContain("serviceAccountToken");
  const budgets = (await dev.kubectl.json("get", "poddisruptionbudgets", "--namespace=team-a")).items;
  expect(budgets.map(({ status }) => status.expectedPods)).toEqual([1, 1, 1]);
});

test("a pod is served by name, and one signs in at kubernetes.default", async () => {
  for (const { kubectl } of [a, b])
    expect((await fetchAcrossNodes(kubectl, "worker-1", "worker-1")).page).toBe("hello");
  load = await startPodLoad(a.lab, a.kubectl, "worker-1");
  expect(await lostWrites(load, a.kubectl)).toEqual([]);
});

describe("with no route from the hosting cluster to the workers", () => {
  test("the hosting cluster cannot dial a kubelet, and yet logs and exec work, with megabytes both ways", async () => {
    const kubelet = `https://${b.lab.address("worker-1")}:10250/healthz`;
    expect(await statusOf(b.lab, "worker-1", kubelet)).toBe("401");
    for (const node of ["control-1", "worker-1"]) expect(await statusOf(dev.lab, node, kubelet)).toBe("000");
    await startPods(b.kubectl, pod("web", {}, ["sh", "-c", `echo started; ${serve[2]}`]), service("web"));
    expect(await b.kubectl.ok("logs", "web")).toBe("started");
    const text = "0123456789abcdef".repeat(500_000);
    const { stdout } = await b.kubectl.pipe(text, "exec", "-i", "web", "--", "head", "-c", `${text.length}`);
    expect(stdout === text).toBe(true);
  });

  test("port-forward works", async () => {
    const forwarding = b.kubectl.launch("port-forward", "service/web", ":80");
    try {
      const [, port] = await forwarding.printed(/127\.0\.0\.1:(\d+)/);
      expect(await (await fetch(`http://127.0.0.1:${port}/`)).text()).toBe("hello\n");
    } finally {
      forwarding.child.kill();
    }
  });

  test("an admission webhook in the cluster is asked", async () => {
    const authority = newAuthority(scratchFolder());
    const { cert, key } = authority.issue("judge", "/CN=judge", ["judge.default.svc"]);
    const source = `
      import { createServer } from "node:https";
      import { json } from "node:stream/consumers";
      createServer(${JSON.stringify({ cert, key })}, async (request, response) => {
        const { request: { uid, name }, ...review } = await json(request);
        const verdict = { uid, allowed: name !== "bad", status: { message: "the judge says no" } };
        response.end(JSON.stringify({ ...review, response: verdict }));
      }).listen(80);`;
    await b.kubectl.ok("label", "namespace", "default", "pod-security.kubernetes.io/enforce=privileged");
    await startPods(b.kubectl, await nodePod(b.lab, "worker-1", "judge", source), service("judge"));
    const webhook = {
      name: "judge.example.com",
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["resourcequotas"] }],
      clientConfig: { service: { namespace: "default", name: "judge", port: 80 }, caBundle: btoa(authority.cert) },
    };
    await b.kubectl.apply({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "ValidatingWebhookConfiguration",
      metadata: { name: "judge" },
      webhooks: [webhook],
    });
    const create = async (name) => (await b.kubectl.attempt("create", "quota", name, "--dry-run=server")).stderr;
    await expect.poll(() => create("bad")).toContain("the judge says no");
    expect(await create("good")).toBe("");
  });
});

describe("tenants stay apart", () => {
  const etcdOf = async ({ name }) => (await dev.pods(name, "etcd"))[0].status.podIP;

  test("an administrator's certificate and a pod's token are refused by the other cluster and by the hosting one", async () => {
    const token = await a.kubectl.ok("create", "token", "default");
    for (const user of [kubeconfigOf(a).users[0].user, { token }]) {
      const answers = [];
      for (const at of [a, b, dev]) {
        const config = kubeconfigOf(at);
        config.users[0].user = user;
        answers.push((await (await kubectlWith(stringify(config))).attempt("get", "--raw=/api")).stderr);
      }
      expect(answers).toEqual(["", ...Array(2).fill(expect.stringContaining("You must be logged in"))]);
    }
  });

  test("the key with which one API server reads its etcd is refused by the other's", async () => {
    const { data } = await dev.kubectl.json("get", "secret", "team-a-pki", "--namespace=team-a");
    const pair = ["crt", "key"].map((ending) => atob(data[`apiserver-etcd-client.${ending}`])).join("");
    await dev.lab.sh("worker-1", "cat >/root/team-a.pem", pair);
    const ask = async (tenant) =>
      statusOf(dev.lab, "worker-1", `--cert /root/team-a.pem https://${await etcdOf(tenant)}:2379/version`);
    expect([await ask(a), await ask(b)]).toEqual(["200", "000"]);
  });

  test("a worker's certificate is refused by the other's API, and opens no tunnel there", async () => {
    const ask = ({ name }) =>
      statusOf(
        a.lab,
        "worker-1",
        `--cert /var/lib/kubelet/pki/kubelet-client-current.pem --connect-to ::${dev.gateway.host}: https://${name}.dev.internal/api/v1/nodes/worker-1`,
      );
    expect([await ask(a), await ask(b)]).toEqual(["200", "401"]);
    const greeting = async ({ name }) => {
      const pem = "/var/lib/kubelet/pki/kubelet-client-current.pem";
      const dial = `openssl s_client -quiet -connect ${dev.gateway.host}:443 -servername tunnel.${name}.dev.internal`;
      return a.lab.sh(
        "worker-1",
        `timeout 1 ${dial} -alpn keeladm-tunnel/1 -cert ${pem} 2>/dev/null | head -c 14 || true`,
      );
    };
    expect([await greeting(a), await greeting(b)]).toEqual(["PRI * HTTP/2.0", ""]);
  });

  test("a worker and a pod reach the gateway, and nothing else of the hosting cluster or of the other tenant", async () => {
    await startPods(a.kubectl, pod("curious"));
    const places = [
      [dev.gateway.host, 443],
      [dev.gateway.host, 6443],
      [dev.gateway.host, 2379],
      [await etcdOf(b), 2379],
      [b.lab.address("worker-1"), 10_250],
    ];
    const dials = (dial) =>
      places.map(([host, port]) => `${dial(host, port)} 2>/dev/null && echo open || echo shut`).join("; ");
    const expected = ["open", "shut", "shut", "shut", "shut"].join("\n");
    expect(
      await a.lab.sh(
        "worker-1",
        dials((host, port) => `timeout 1 bash -c '</dev/tcp/${host}/${port}'`),
      ),
    ).toBe(expected);
    expect(
      await a.kubectl.ok(
        "exec",
        "curious",
        "--",
        "sh",
        "-c",
        dials((host, port) => `nc -w 1 ${host} ${port} -e true`),
      ),
    ).toBe(expected);
  });

  test("an administrator cannot make the API server dial into the hosting cluster", async () => {
    const proxied = async (name, address) => {
      await a.kubectl.apply({ apiVersion: "v1", kind: "Node", metadata: { name }, spec: { unschedulable: true } });
      const status = { addresses: [{ type: "InternalIP", address }] };
      await a.kubectl.ok("patch", "node", name, "--subresource=status", "--patch", JSON.stringify({ status }));
      const { status: exit } = await a.kubectl.attempt(
        "get",
        `--raw=/api/v1/nodes/http:${name}:10256/proxy/livez`,
        "--request-timeout=5s",
      );
      await a.kubectl.ok("delete", "node", name);
      return exit === 0;
    };
    const inHosting = dev.lab.address("worker-1");
    expect(await statusOf(dev.lab, "worker-1", `http://${inHosting}:10256/livez`)).toBe("200");
    expect([await proxied("own", a.lab.address("worker-1")), await proxied("foreign", inHosting)]).toEqual([
      true,
      false,
    ]);
  });

  test("no other pod of the hosting cluster gets to a tenant's etcd", async () => {
    await startPods(dev.kubectl, pod("neighbour", { nodeName: "worker-1" }));
    const api = (await dev.pods("team-a", "api"))[0].status.podIP;
    const dial = async (host, port) =>
      (await dev.kubectl.attempt("exec", "neighbour", "--", "nc", "-w", "2", host, port, "-e", "true")).status;
    expect([await dial(api, "6443"), await dial(await etcdOf(a), "2379"), await dial(await etcdOf(a), "2381")]).toEqual(
      [0, 1, 1],
    );
  });
});

/** As when it runs out of memory: with no chance to finish anything. */
async function kill({ status: { containerStatuses, initContainerStatuses = [] } }) {
  for (const { containerID } of [...containerStatuses, ...initContainerStatuses])
    await dev.lab.sh("worker-1", `ctr --namespace k8s.io tasks kill --signal KILL ${containerID.replace(/.*\//, "")}`);
}

test("with one replica, killing etcd and the API server loses no write", async () => {
  for (const each of await dev.pods("team-a", "etcd,api")) await kill(each);
  await load.awaitWrite();
  await expect.poll(() => lostWrites(load, a.kubectl)).toEqual([]);
  await expect.poll(() => a.kubectl.ok("exec", "curious", "--", "echo", "back")).toBe("back");
});

test("it grows to three replicas, and then loses no write with etcd's leader and an API server", async () => {
  await a.keeladm.ok("up", "--control-planes", "3", "--yes");
  const { etcd } = await a.keeladm.json("status");
  expect(etcd.failuresTolerated).toBe(1);
  const leader = etcd.members.find((member) => member.leader).name;
  const victims = [
    (await dev.pods("team-a")).find(({ metadata }) => metadata.name === leader),
    (await dev.pods("team-a", "api"))[0],
  ];
  for (const each of victims) await kill(each);
  await dev.kubectl.ok("delete", "pod", "--namespace=team-a", ...victims.map(({ metadata }) => metadata.name));
  await load.awaitWrite();
  await expect
    .poll(async () => JSON.parse((await a.keeladm.attempt("status", "-o", "json")).stdout).problems)
    .toEqual([]);
  expect(await lostWrites(load, a.kubectl)).toEqual([]);
  // Each API server has a tunnel of its own, and the gateway takes them in turn.
  for (let turn = 0; turn < 6; turn++) expect(await a.kubectl.ok("exec", "curious", "--", "echo", "here")).toBe("here");
});

test("an upgrade saves a snapshot first, loses no write, and leaves the other cluster alone", async () => {
  const others = async () =>
    (await dev.pods("team-b")).map(({ metadata, status }) => [metadata.uid, status.containerStatuses]);
  const [before, began] = [await others(), Date.now()];
  await a.kubectl.ok("delete", "pod", "curious");
  await a.keeladm.ok("up", "--kubernetes-version", version, "--yes");
  await load.awaitWrite();
  const { nodes, hosted, healthy } = await a.keeladm.json("status");
  expect([healthy, nodes[0].version]).toEqual([true, version]);
  expect(hosted.pods.filter(({ name }) => !name.includes("etcd")).map((each) => each.version)).toEqual(
    Array(6).fill(version),
  );
  expect(await a.kubectl.ok("get", "daemonset", "kube-proxy", "--namespace=kube-system", "-o", "wide")).toContain(
    `:v${version}`,
  );
  expect((await a.keeladm.json("backup", "list")).backups.map(({ name }) => name)).toContainEqual(
    expect.stringContaining("before-upgrade"),
  );
  expect(await lostWrites(load, a.kubectl)).toEqual([]);
  expect(await failuresSince(load, began)).toEqual([]);
  expect(await others()).toEqual(before);
});

test("down leaves nothing of one cluster in the hosting one, and the other serves on", async () => {
  expect(await dev.keeladm.attempt("down")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("team-a, team-b"),
  });
  await a.keeladm.ok("down");
  await expect.poll(() => dev.kubectl.ok("get", "namespaces,persistentvolumes")).not.toContain("team-a");
  expect(await dev.lab.sh("worker-1", "find /var/lib/keeladm-volumes -name 'etcd-*' | wc -l")).toBe("1");
  expect(await b.kubectl.ok("exec", "web", "--", "echo", "still")).toBe("still");
  expect(await b.keeladm.json("plan")).toMatchObject({ actions: [], warnings: [] });
});
