import { appendFileSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { cliPath, keeladmWith, kubectlFor, start } from "./support/cli.ts";
import { cloudBase, cloudImage } from "./support/cloud-init.ts";
import { Lab } from "./support/lab.ts";
import { packages, previousVersion, scratchFolder, version } from "./support/machine.ts";
import { mirrorFolder, serveMirror } from "./support/mirror.ts";
import { login, startRegistry } from "./support/registry.ts";
import {
  fetchAcrossNodes,
  networkPolicy,
  pod,
  readyNodes,
  serve,
  startControlledPod,
  startPods,
} from "./support/workloads.ts";

describe("workers that join by themselves", () => {
  const lab = new Lab("self-join", previousVersion);
  const env = { REGISTRY_PASSWORD: login.password };
  const keeladm = keeladmWith(["-f", lab.file], { env });
  const nodes = ["s1", "s2"];
  let mirror, registry, kubectl, userData;

  const ticker = (word) => ({
    path: "/etc/systemd/system/ticker.service",
    content: `[Service]\nEnvironment=WORD=${word}\nExecStart=sleep 3600\n[Install]\nWantedBy=multi-user.target\n`,
  });
  const dropIn = { path: "/etc/systemd/system/ticker.service.d/pool.conf", content: "[Service]\nNice=1\n" };

  function write(pool = {}, kubernetes = {}) {
    const access = { url: `https://${registry.host}`, caFile: registry.caFile, username: login.username };
    const registries = [{ host: "images.invalid", ...access, password: { fromEnv: "REGISTRY_PASSWORD" } }];
    const burst = { labels: { disk: "ssd" }, files: [ticker("one"), dropIn], ...pool };
    lab.write({
      controlPlanes: ["cp"],
      morePools: [
        { name: "burst", role: "worker", selfJoin: {}, ...burst },
        { name: "other", role: "worker", selfJoin: {}, files: [{ path: "/etc/token", content: "the other pool's" }] },
      ],
      spec: { kubernetes, artifacts: { from: "packages", mirror: `http://${mirror.host}`, registries } },
    });
  }

  async function boot(name, data, hostName = name) {
    const sources = { "etc/apt/sources.list": `deb [trusted=yes] http://${mirror.host}/debian-12 ./\n` };
    await lab.bootFrom(await cloudImage(hostName, data, sources), name);
    await lab.atConsole(name, "systemctl mask --now ssh.service ssh.socket");
  }

  const processes = (name) => lab.atConsole(name, "systemctl show -P MainPID containerd kubelet keeladm-agent");
  const statusOf = async (name) => (await keeladm.json("status")).nodes.find((node) => node.name === name);

  /** Applies with a copy of keeladm whose pool agent has been changed. */
  function applyWithAgent(change) {
    const copy = scratchFolder();
    for (const name of ["dist", "package.json"])
      cpSync(join(dirname(cliPath), "../..", name), join(copy, name), { recursive: true });
    change(join(copy, "dist/pool-agent.mjs"));
    return start(process.execPath, [join(copy, "dist/cli/keeladm.js"), "apply", "--yes", "-f", lab.file], { env }).done;
  }

  beforeAll(async () => {
    await cloudBase();
    const files = await mirrorFolder(previousVersion, version);
    await lab.boot("cp");
    const address = lab.onSegment(254);
    mirror = await serveMirror(files, address);
    registry = await startRegistry({ address });
    const [old, next] = [await packages(previousVersion), await packages(version)];
    const images = {
      [`kube-proxy:v${previousVersion}`]: `${old.images}/kube-proxy.tar`,
      [`kube-proxy:v${version}`]: `${next.images}/kube-proxy.tar`,
      "pause:3.10": `${old.images}/catatonit.tar`,
      "pause:3.10.1": `${old.images}/catatonit.tar`,
      [`coredns:${old.names.corednsTag}`]: `${old.images}/coredns.tar`,
      "busybox:1": `${old.images}/busybox.tar`,
    };
    for (const [name, file] of Object.entries(images)) await registry.push(`docker-archive:${file}`, name);
    write();
    await keeladm.ok("apply");
    kubectl = await kubectlFor(keeladm);
  });

  afterAll(async () => {
    mirror?.stop();
    await registry?.stop();
    await lab.close();
  });

  test("a token that expires before the first boot is named as the cause, in the log and for the console", async () => {
    const { stdout } = await keeladm.ok("user-data", "--pool", "burst", "--ttl", "1s");
    await sleep(2000);
    await boot("late", stdout);
    await expect
      .poll(() => lab.atConsole("late", "journalctl -u keeladm-pool -o cat"))
      .toContain("refuses the bootstrap token");
    expect(await lab.atConsole("late", "systemctl show -P StandardOutput keeladm-pool")).toBe("journal+console");
    await lab.powerOff("late");
  });

  test("two bare machines with one user data become Ready nodes, and then drop the token", async () => {
    userData = (await keeladm.ok("user-data", "--pool", "burst")).stdout;
    expect(Buffer.byteLength(userData)).toBeLessThan(16_000);
    expect(userData).not.toMatch(/PRIVATE KEY|p@ss/);
    await boot("s1", userData);
    await boot("s2", userData, "S2");
    await expect.poll(() => readyNodes(kubectl), { timeout: 400_000 }).toEqual(["cp", ...nodes]);
    expect((await kubectl.json("get", "node", "s2")).metadata.labels).toMatchObject({
      disk: "ssd",
      "keeladm/pool": "burst",
    });
    expect((await fetchAcrossNodes(kubectl, "s1", "s2")).page).toBe("hello");
    const left = await lab.atConsole(
      "s1",
      "ls /var/lib/keeladm/credentials /etc/kubernetes; systemctl is-active ticker",
    );
    expect(left).not.toContain("bootstrap");
    expect(left).toMatch(/active$/);
  });

  test("the agent writes its NAT rules although Debian 12's nft cannot read kube-proxy's", async () => {
    await lab.atConsole("s1", "iptables -t nat -F KEELADM-LEAVING; systemctl restart keeladm-agent");
    await expect.poll(() => lab.atConsole("s1", "iptables -t nat -S KEELADM-LEAVING")).toContain("MASQUERADE");
    expect((await lab.atConsole("s1", "iptables -t nat -S POSTROUTING")).match(/KEELADM/g)).toHaveLength(1);
  });

  test("it enforces a policy with that nft too, and leaves kube-proxy's rules working", async () => {
    await kubectl.apply(networkPolicy("closed", { podSelector: { matchLabels: { app: "closed" } } }));
    await startPods(kubectl, pod("closed", { nodeName: "s1" }, serve), pod("plain", { nodeName: "s1" }));
    const { podIP } = (await kubectl.json("get", "pod", "closed")).status;
    const fetchPage = () =>
      kubectl.ok("exec", "plain", "--", "sh", "-c", `timeout 2 wget -qO- http://${podIP} || echo denied`);
    expect(await fetchPage()).toBe("denied");
    expect((await fetchAcrossNodes(kubectl, "s1", "s2")).page).toBe("hello");
    await kubectl.ok("delete", "networkpolicy", "closed");
    await expect.poll(fetchPage).toBe("hello");
  });

  test("a pod cannot read the user data from the metadata service, though its host can", async () => {
    // A stand-in, on the hosts' own segment.
    const address = "169.254.169.254";
    const server = `require("http").createServer((_, answer) => answer.end("user data")).listen(80, "${address}")`;
    await lab.sh("cp", `ip address add ${address}/32 dev eth0; systemd-run --quiet node -e '${server}'`);
    await lab.atConsole("s1", `ip route add ${address} via ${lab.address("cp")}`);
    await expect.poll(() => lab.atConsole("s1", `curl -s -m 2 http://${address}`)).toBe("user data");
    const fromPod = () =>
      kubectl.ok("exec", "plain", "--", "sh", "-c", `timeout 2 wget -qO- http://${address} || echo denied`);
    expect(await fromPod()).toBe("denied");

    await lab.atConsole("s1", "systemctl stop keeladm-agent; iptables -t mangle -F FORWARD");
    expect(await fromPod()).toBe("user data");
    await lab.atConsole("s1", "systemctl start keeladm-agent");
    await expect.poll(fromPod).toBe("denied");
    await kubectl.ok("delete", "pod", "plain", "closed");
  });

  test("the user data gets no certificate under a node's name, and a join that was cut short keeps its own", async () => {
    const [token] = /\b[a-z0-9]{6}\.[a-z0-9]{16}\b/.exec(userData);
    const request = await lab.atConsole(
      "s1",
      "openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null -subj /O=system:nodes/CN=system:node:s2 | base64 -w0",
    );
    const spec = {
      request,
      signerName: "kubernetes.io/kube-apiserver-client-kubelet",
      usages: ["digital signature", "client auth"],
    };
    const post = `curl -fsk --oauth2-bearer ${token} --json '${JSON.stringify({ metadata: { name: "takeover" }, spec })}'`;
    await lab.atConsole("s1", `${post} https://127.0.0.1:7445/apis/certificates.k8s.io/v1/certificatesigningrequests`);
    await expect
      .poll(async () => (await kubectl.json("get", "csr", "takeover")).status)
      .toEqual({
        conditions: [
          expect.objectContaining({ type: "Denied", message: expect.stringContaining("the node s2 exists") }),
        ],
      });

    const asIfCutShort = `cd /var/lib/keeladm; mv node.json node.json.pending; echo ${token} >credentials/bootstrap-token`;
    await lab.atConsole("s2", `${asIfCutShort}; systemctl restart --no-block keeladm-pool`);
    const joins = async () => (await lab.atConsole("s2", "journalctl -u keeladm-pool -o cat")).match(/^joined as s2/gm);
    await expect.poll(joins, { timeout: 300_000 }).toHaveLength(2);
    await expect.poll(() => readyNodes(kubectl)).toEqual(["cp", ...nodes]);
  });

  test("status shows their agents, and apply neither changes nor prunes them", async () => {
    const alive = { alive: true, applied: expect.stringMatching(/^\w{8}$/), failure: null };
    await expect.poll(() => statusOf("s1")).toMatchObject({ pool: "burst", ready: true, agent: alive });
    await expect.poll(() => statusOf("cp")).toMatchObject({ agent: alive });
    expect(await keeladm.json("apply", "--prune")).toEqual({
      actions: [],
      warnings: [],
      unreachable: [],
      largeRemoval: false,
    });
  });

  test("a node can read no other pool's configuration, and change no other node", async () => {
    const asNode = (words) =>
      lab.atConsole("s1", `kubectl --kubeconfig /etc/kubernetes/kubelet.conf ${words} 2>&1 || true`);
    for (const words of [
      "get secret -n keeladm-pools pool-other",
      "get configmap -n kube-system keeladm-pool-other",
      "annotate node s2 keeladm/turn=1",
      "annotate lease -n kube-node-lease s2 keeladm/agent-renewed=1 --overwrite",
      "delete configmap -n keeladm-pools pool-burst",
    ])
      expect(await asNode(words)).toContain("orbidden");
    const sealed = await asNode("get configmap -n keeladm-pools pool-other -o jsonpath={.binaryData.sealed}");
    expect(atob(sealed)).not.toMatch(/etc\/token|clusterName/);
    const [token] = /\b[a-z0-9]{6}\.[a-z0-9]{16}\b/.exec(userData);
    const withToken = (name) =>
      lab.atConsole(
        "s1",
        `curl -sk -o /dev/null -w '%{http_code}' --oauth2-bearer ${token} https://127.0.0.1:7445/api/v1/namespaces/keeladm-pools/secrets/${name}`,
      );
    expect([await withToken("pool-burst"), await withToken("pool-other")]).toEqual(["200", "403"]);
  });

  test("a changed file restarts only its unit, and a withdrawn drop-in leaves the user's own", async () => {
    const folder = dirname(dropIn.path);
    await lab.atConsole("s1", `echo '[Service]' >${folder}/override.conf`);
    await lab.atConsole("s2", `rm ${dropIn.path}`);
    const before = await processes("s1");
    write({ files: [ticker("two")], labels: { disk: "nvme" } });
    expect((await keeladm.json("plan")).actions[0].values).toEqual([
      { path: "labels.disk", from: "ssd", to: "nvme" },
      { path: `file ${ticker("").path}`, from: "(as published)", to: "(as the file says)" },
      { path: `file ${dropIn.path}`, from: "(as published)", to: null },
    ]);
    await keeladm.ok("apply", "--yes");
    expect(
      await lab.atConsole(
        "s1",
        `grep -z WORD /proc/$(systemctl show -P MainPID ticker)/environ | tr -d '\\0'; ls ${folder}`,
      ),
    ).toBe("WORD=twooverride.conf");
    expect(await processes("s1")).toBe(before);
    expect((await kubectl.json("get", "node", "s2")).metadata.labels.disk).toBe("nvme");
  });

  test("a kubelet setting that fails is taken back, and stops at the first node", async () => {
    const before = await processes("s2");
    write({ files: [], kubelet: { extraArgs: { "no-such-flag": 1 } } });
    expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("unknown flag: --no-such-flag"),
    });
    expect(await processes("s2")).toBe(before);
    expect(await statusOf("s1")).toMatchObject({ agent: { failure: expect.stringContaining("no-such-flag") } });
    await lab.atConsole("s2", `rm ${ticker("").path}`);
    write({ files: [], kubelet: { configuration: { maxPods: 50 } } });
    await keeladm.ok("apply", "--yes");
    await expect.poll(async () => (await kubectl.json("get", "node", "s2")).status.capacity.pods).toBe("50");
  });

  test("an edit to the kubelet's configuration is reported, and undone only by a rollout", async () => {
    const before = await processes("s1");
    await lab.atConsole(
      "s1",
      "sed -i 's/^maxPods: 50/maxPods: 7/' /var/lib/kubelet/config.yaml; systemctl start keeladm-pool",
    );
    await expect
      .poll(async () => (await keeladm.json("plan")).actions)
      .toMatchObject([{ node: "s1", reason: expect.stringContaining("configuration.maxPods: 7 → 50") }]);
    expect(await processes("s1")).toBe(before);
    await keeladm.ok("apply", "--yes");
    expect(await lab.atConsole("s1", "grep maxPods /var/lib/kubelet/config.yaml")).toBe("maxPods: 50");
  });

  test("the agent survives an update that does not start, or whose node agent does not stay up", async () => {
    const before = await processes("s1");
    expect(await applyWithAgent((path) => writeFileSync(path, "not a program"))).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("the new agent failed"),
    });
    expect(await processes("s1")).toBe(before);
    const crashing = (path) =>
      writeFileSync(path, readFileSync(path, "utf8").replace("await runAgent(", "await missing("));
    expect(await applyWithAgent(crashing)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("the old one runs again"),
    });
  });

  test("the agent updates itself although a unit of the pool's fails", async () => {
    const failing = {
      path: ticker("").path,
      content: "[Service]\nType=oneshot\nExecStart=false\n[Install]\nWantedBy=multi-user.target\n",
    };
    write({ files: [failing] });
    expect((await applyWithAgent((path) => appendFileSync(path, "// the next\n"))).status).toBe(1);
    expect(await lab.atConsole("s1", "tail -n 1 /opt/keeladm/pool-agent.mjs")).toBe("// the next");
    write({ files: [] });
    await keeladm.ok("apply", "--yes");
    expect(await keeladm.json("status")).toMatchObject({ healthy: true });
  });

  test("with the API away, a hung kubelet and a hung containerd are restarted, and a reboot keeps the node's name", async () => {
    await lab.powerOff("cp");
    const hung = { s1: "kubelet", s2: "containerd" };
    const pidOf = (name) => lab.atConsole(name, `systemctl show -P MainPID ${hung[name]}`);
    const before = await Promise.all(nodes.map(pidOf));
    for (const name of nodes) await lab.atConsole(name, `systemctl kill --kill-whom=main --signal=STOP ${hung[name]}`);
    for (const [index, name] of nodes.entries())
      await expect.poll(() => pidOf(name)).not.toMatch(new RegExp(`^(0|${before[index]})$`));
    await lab.atConsole(
      "s2",
      "echo s2.cut-off-domai >/etc/hostname; touch /etc/cloud/cloud-init.disabled; systemctl unmask ssh.service ssh.socket",
    );
    await lab.powerOff("s2");
    await lab.boot("cp", "s2");
    await lab.atConsole("s2", "systemctl mask --now ssh.service ssh.socket");
    const bootedAt = Date.now();
    const renewed = async () =>
      Date.parse((await kubectl.json("get", "lease", "-n", "kube-node-lease", "s2")).spec.renewTime);
    await expect.poll(renewed).toBeGreaterThan(bootedAt);
    await expect.poll(() => readyNodes(kubectl)).toEqual(["cp", ...nodes]);
  });

  test("they follow an upgrade with no SSH, drained and in turn", async () => {
    const { metadata } = await startControlledPod(kubectl, "evicted", "s2");
    write({ files: [] }, { version });
    const { stderr } = await keeladm.ok("apply", "--yes");
    expect(await kubectl.ok("get", "pods", "-o", "jsonpath={.items[*].metadata.uid}")).not.toContain(metadata.uid);
    expect(stderr).toMatch(/s1: update-self-joined done[^]*s2: update-self-joined \(/);
    const { items } = await kubectl.json("get", "nodes");
    expect(items.map(({ spec, status }) => [status.nodeInfo.kubeletVersion, spec.unschedulable])).toEqual(
      items.map(() => [`v${version}`, undefined]),
    );
    expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
  });
});
