import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { nodeNameIn } from "../../src/clients/kube/certificates.ts";
import { bootstrapKubelet } from "../../src/index.ts";
import { kubeadmPaths } from "../../src/kubeadm/paths.ts";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { addUser, newKey, sshProcesses, stillRunning } from "./support/logins.ts";
import { fetchAcrossNodes, listEtcdMembers, readyNodes, votersIn } from "./support/workloads.ts";

// Servers as a careful administrator has them: a sudo user, another port, no forwarding, and only from the bastion.
const lab = new Lab("servers");
const { keeladm } = lab;
const controlPlanes = ["cp1", "cp2", "cp3"];
const workers = ["w1", "w2"];
const nodes = ["cp1", "cp2", "cp3", "nuc-1", "w1"];
let ssh, kubectl;

const write = (overrides = {}) =>
  lab.write({ name: "prod", controlPlanes, workers, ...overrides, spec: { ssh, ...overrides.spec } });

beforeAll(async () => {
  await lab.boot("bastion", ...controlPlanes, ...workers);
  const [key, bastionKey] = ["key", "bastion-key"].map((name) => newKey(join(lab.folder, name)));
  await addUser(lab, "bastion", "gate", bastionKey);
  const sshd = `Port 22\nPort 2222\nDisableForwarding yes\nAllowUsers root ops@${lab.address("bastion")}\n`;
  for (const name of [...controlPlanes, ...workers]) {
    await addUser(lab, name, "ops", key, "ALL");
    await lab.sh(
      name,
      "echo ops:open-sesame | chpasswd; cat >/etc/ssh/sshd_config.d/test.conf; systemctl restart ssh",
      sshd,
    );
  }
  await lab.sh("w2", "hostname NUC-1");
  process.env.TEST_SUDO_PASSWORD = "open-sesame";
  const jumpHost = { address: `gate@${lab.address("bastion")}`, identityFile: "./bastion-key" };
  ssh = {
    user: "ops",
    port: 2222,
    identityFile: "./key",
    sudoPassword: { fromEnv: "TEST_SUDO_PASSWORD" },
    jumpHost,
    knownHostsFile: "./known_hosts",
    configFile: "/dev/null",
  };
});

afterAll(() => lab.close());

test("when kubeadm fails, the error gives the container's own words", async () => {
  write({ spec: { kubernetes: { apiServer: { extraArgs: { "no-such-flag": "1" } } } } });
  const { status, stderr } = await keeladm.attempt("apply");
  expect(status).toBe(1);
  expect(stderr).toMatch(/kube-apiserver keeps exiting:\n.*unknown flag: --no-such-flag/);
  expect(stderr).not.toMatch(/^\s+at /m);
});

test("a second operator is refused and told who holds the lock, and Ctrl-C leaves no ssh behind", async () => {
  write();
  const first = keeladm.launch(["apply"]);
  await first.printed(/start-control-plane/);
  first.child.kill("SIGSTOP");
  const processes = sshProcesses(first.child.pid);
  // Started while the first is paused, so that the first cannot finish before the second has asked for the lock.
  const second = keeladm.launch(["apply"]);
  await expect.poll(() => lab.sh("cp1", "pgrep -fc '^flock --wait 0.5 9' || true")).not.toBe("0");
  first.child.kill("SIGCONT");
  expect(await second.done).toMatchObject({
    status: 4,
    stderr: expect.stringMatching(new RegExp(`locked by .*process ${first.child.pid}`)),
  });

  first.child.kill("SIGINT");
  expect((await first.done).status).toBe(130);
  expect(processes.length).toBeGreaterThan(5);
  expect(stillRunning(processes)).toEqual([]);
});

test("the next apply finishes the cluster, and prints no secret even with --verbose", async () => {
  const { stdout, stderr } = await keeladm.ok("apply", "--verbose");
  expect(stderr).toContain("[kubelet-start]");
  expect(stdout + stderr).not.toMatch(/open-sesame|PRIVATE KEY|\b[a-z0-9]{6}\.[a-z0-9]{16}\b/);
  kubectl = await kubectlFor(keeladm);
  expect(await readyNodes(kubectl)).toEqual(nodes);
  expect(votersIn(await lab.sh("cp1", listEtcdMembers))).toEqual(controlPlanes);
  expect((await fetchAcrossNodes(kubectl, "w1", "nuc-1")).page).toBe("hello");
  expect((await keeladm.ok("apply")).stdout).toContain("Nothing to do");
  // sudo logs every command line.
  expect(await lab.sh("w1", "journalctl --identifier sudo")).not.toMatch(/open-sesame|\b[a-z0-9]{6}\.[a-z0-9]{16}\b/);
});

test("proxy serves the API through the jump host", async () => {
  const proxy = keeladm.launch(["proxy", "--port", "0"]);
  const [server] = await proxy.printed(/127\.0\.0\.1:\d+/);
  const through = await kubectlFor(keeladm, "--server", server);
  expect(await readyNodes(through)).toEqual(nodes);
  expect(await through.ok("exec", "-n", "kube-system", "etcd-cp1", "--", "etcdctl", "version")).toContain(
    "etcdctl version",
  );
  proxy.child.kill("SIGINT");
  expect((await proxy.done).status).toBe(0);
  expect((await through.attempt("get", "nodes")).stderr).toContain("refused");
});

test("another cluster's file can neither change nor destroy these hosts", async () => {
  write({ name: "staging" });
  for (const command of [["apply"], ["destroy", "--confirm", "staging"], ["exec", "--", "true"]]) {
    expect(await keeladm.attempt(...command)).toMatchObject({
      status: 4,
      stderr: expect.stringContaining("it belongs to the cluster prod"),
    });
  }
  write();
  expect((await keeladm.attempt("destroy", "--confirm", "staging")).status).toBe(4);
  expect((await keeladm.json("status")).healthy).toBe(true);
});

test("a kubelet gets its certificate with the file that agent bootstrap writes", async () => {
  const { endpoint: server, token } = await keeladm.json("join-info", "create", "--ttl", "5m");
  const caBundle = await lab.sh("cp1", "base64 -w0 /etc/kubernetes/pki/ca.crt");
  const state = join(lab.folder, "var/lib/keeladm");
  mkdirSync(state, { recursive: true });
  writeFileSync(join(state, "agent.yaml"), JSON.stringify({ apiServer: { server, caBundle }, tokenFile: "token" }));
  writeFileSync(join(state, "token"), token);
  const { path } = await bootstrapKubelet(lab.folder);
  const flags =
    "--bootstrap-kubeconfig=/run/bootstrap --kubeconfig=/run/real --register-node=false --fail-swap-on=false";
  await lab.sh("bastion", `cat >/run/bootstrap; systemd-run --unit trial kubelet ${flags}`, readFileSync(path, "utf8"));
  const issued = async () => nodeNameIn(await lab.sh("bastion", `cat ${kubeadmPaths.kubeletCertificate}`));
  await expect.poll(issued).toBe("bastion");
  await lab.sh("bastion", "systemctl stop trial");
});

test("destroy leaves nothing of the cluster", async () => {
  expect((await keeladm.json("destroy", "--confirm", "prod")).nodes.toSorted()).toEqual(nodes);
  const leftovers =
    "find /var/lib/keeladm /etc/keeladm /etc/kubernetes /var/lib/etcd /etc/cni -type f 2>/dev/null; ps -o comm= -C kubelet,etcd,haproxy,node,kube-proxy; ip route show proto 213; { nft list tables; iptables -t nat -S; } | grep -E 'KEELADM|kube-proxy' || true";
  for (const name of ["cp1", "w1"]) expect(await lab.sh(name, `set +e; ${leftovers}`)).toBe("");
});

test("a new cluster can be made on the same hosts", async () => {
  write({ name: "next", controlPlanes: ["w1"], workers: ["cp1"] });
  await keeladm.ok("apply");
  expect((await fetchAcrossNodes(await kubectlFor(keeladm), "w1", "cp1")).page).toBe("hello");
});
