import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseJoinInfo } from "../../src/index.ts";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { listEtcdMembers, pod, readyNodes, startPods, votersIn } from "./support/workloads.ts";

// A cluster of one, which has no other control plane to lean on.
const lab = new Lab("single");
const { keeladm } = lab;

beforeAll(async () => {
  await lab.boot("old");
  lab.write({ controlPlanes: ["old"] });
  await keeladm.ok("apply");
});

afterAll(() => lab.close());

test("the balancer waits for an API server that stalls, since it has no other", async () => {
  const pid = await lab.sh("old", "pidof kube-apiserver");
  const stall = `kill -STOP ${pid}; sleep 5; (sleep 0.5; kill -CONT ${pid}) &`;
  const request = "curl --silent --show-error --insecure https://127.0.0.1:7445/version";
  expect(await lab.sh("old", `${stall} ${request}`)).toContain("gitVersion");
});

test("certs renew has its API server serve a new certificate", async () => {
  const serial = () =>
    lab.sh("old", "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -noout -serial");
  const before = await serial();
  await keeladm.ok("certs", "renew", "--yes");
  expect(await serial()).not.toBe(before);
});

test("a backup brings it back on another host", async () => {
  const path = join(lab.folder, "backup");
  await (await kubectlFor(keeladm)).ok("create", "configmap", "kept", "--from-literal=value=before");
  await keeladm.ok("backup", "--out", path);
  await lab.powerOff("old");
  await lab.boot("new");
  lab.write({ controlPlanes: ["new"] });
  await keeladm.ok("restore", path, "--yes");
  const kubectl = await kubectlFor(keeladm);
  expect((await kubectl.json("get", "configmap", "kept")).data).toEqual({ value: "before" });
  await startPods(kubectl, pod("after"));
});

test("a host that has a balancer joins by plain kubeadm, in either role, and the agents follow", async () => {
  await lab.boot("plain-cp", "plain-w");
  const files = await lab.sh(
    "new",
    "tar -C / -cz etc/keeladm opt/keeladm/agent.mjs etc/sysctl.d/90-keeladm.conf etc/modules-load.d/keeladm.conf etc/systemd/system/keeladm-{balancer,agent}.service | base64",
  );
  const { stdout, stderr } = await keeladm.ok("join-info", "create", "--control-plane");
  const { endpoint, token, caCertHashes, certificateKey } = JSON.parse(stdout);
  const [, named] = /copy these from new: (.*)/.exec(stderr);
  await lab.sh("plain-cp", "base64 -d | tar -C / -x", await lab.sh("new", `tar -c ${named} | base64`));
  const printed = await lab.sh("new", "kubeadm token create --print-join-command");
  expect(parseJoinInfo(printed)).toMatchObject({ endpoint: "127.0.0.1:7445", caCertHashes });
  const flags = `--token ${token} --discovery-token-ca-cert-hash ${caCertHashes[0]} --certificate-key ${certificateKey}`;
  for (const [name, command] of [
    ["plain-cp", `kubeadm join ${endpoint} --control-plane ${flags}`],
    ["plain-w", printed],
  ]) {
    await lab.sh(
      name,
      "base64 -d | tar -C / -xz; sysctl -qp /etc/sysctl.d/90-keeladm.conf; systemctl enable --now keeladm-balancer keeladm-agent",
      files,
    );
    await lab.sh(name, `${command} --ignore-preflight-errors=SystemVerification,Swap`);
  }
  const kubectl = await kubectlFor(keeladm);
  await expect.poll(() => readyNodes(kubectl)).toEqual(["new", "plain-cp", "plain-w"]);
  await startPods(kubectl, pod("talker", { nodeName: "plain-w" }, ["sh", "-c", "echo hello; sleep 3600"]));
  await expect
    .poll(() => kubectl.ok(`--server=https://${lab.address("plain-cp")}:6443`, "logs", "talker"))
    .toBe("hello");
  expect(votersIn(await lab.sh("new", listEtcdMembers))).toEqual(["new", "plain-cp"]);
  for (const name of ["new", "plain-w"])
    await expect.poll(() => lab.sh(name, "cat /etc/keeladm/haproxy.cfg")).toContain(`${lab.address("plain-cp")}:6443`);
  // They are not in the inventory, so they are not keeladm's to prune.
  expect(await keeladm.json("plan", "--prune")).toMatchObject({ actions: [] });
});
