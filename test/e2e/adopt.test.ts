import { writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { keeladmWith, kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { previousVersion, version } from "./support/machine.ts";
import { createWithPlainKubeadm, preparePodNetwork } from "./support/plain-kubeadm.ts";
import { fetchAcrossNodes, listEtcdMembers, processesOn, readyNodes, votersIn } from "./support/workloads.ts";

const lab = new Lab("adopt", previousVersion);
const { keeladm } = lab;
let file;

const save = () => writeFileSync(lab.file, stringify(file));

beforeAll(async () => {
  await lab.boot("cp1", "w1", "w2", "cp2");
  await preparePodNetwork(lab, ["cp1", "w1", "w2", "cp2"]);
  const apiServer = {
    extraArgs: [{ name: "event-ttl", value: "2h" }],
    certSANs: ["api.old.invalid"],
    extraVolumes: [{ name: "audit", hostPath: "/tmp", mountPath: "/audit" }],
  };
  await createWithPlainKubeadm(lab, {
    controlPlanes: ["cp1"],
    workers: ["w1"],
    version: previousVersion,
    extra: { apiServer, clusterName: "old" },
  });
  await lab.sh("cp1", "kubectl --kubeconfig /etc/kubernetes/admin.conf label node w1 disk=ssd");
});

afterAll(() => lab.close());

test("a plain kubeadm cluster is not taken over by an ordinary file", async () => {
  lab.write({ controlPlanes: ["cp1"], workers: ["w1"] });
  expect(await keeladm.attempt("apply")).toMatchObject({ status: 4, stderr: expect.stringContaining("keeladm adopt") });
});

test("adopt prints its file, with its flags and endpoint, and names what the file cannot say", async () => {
  const ssh = [
    "--identity-file",
    lab.identityFile,
    "--known-hosts-file",
    lab.knownHostsFile,
    "--ssh-config-file",
    "/dev/null",
  ];
  const { stdout, stderr } = await keeladmWith().ok("adopt", `root@${lab.address("cp1")}`, ...ssh);
  expect(stderr).toContain("The network plugin stays as it is");
  file = parse(stdout);
  expect(file).toMatchObject({
    metadata: { name: "old" },
    spec: {
      kubernetes: { version: previousVersion, apiServer: { extraArgs: { "event-ttl": "2h" } } },
      api: { endpoint: `${lab.address("cp1")}:6443`, extraSANs: ["api.old.invalid"] },
      network: { cni: "none" },
      pools: [{ hosts: [{ name: "cp1" }] }, { hosts: [{ name: "w1" }], labels: { disk: "ssd" } }],
      kubeadm: { clusterConfiguration: { apiServer: { extraVolumes: [{ name: "audit" }] } } },
    },
  });
  writeFileSync(lab.file, stdout);
});

test("the first plan restarts nothing, and neither does the first apply", async () => {
  const { actions } = await keeladm.json("plan");
  expect([actions.length > 0, actions.filter(({ impact }) => impact)]).toEqual([true, []]);
  const before = [await processesOn(lab, "cp1"), await processesOn(lab, "w1")];
  await keeladm.ok("apply");
  expect([await processesOn(lab, "cp1"), await processesOn(lab, "w1")]).toEqual(before);
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});

test("keeladm can then upgrade it and grow it", async () => {
  file.spec.kubernetes.version = version;
  file.spec.pools[1].hosts.push(lab.address("w2"));
  file.spec.pools[0].hosts.push(lab.address("cp2"));
  save();
  await keeladm.ok("apply", "--yes");
  const kubectl = await kubectlFor(keeladm);
  await expect.poll(() => readyNodes(kubectl)).toEqual(["cp1", "cp2", "w1", "w2"]);
  expect((await keeladm.json("status")).nodes).toMatchObject(Array(4).fill({ version }));
  expect(votersIn(await lab.sh("cp2", listEtcdMembers))).toEqual(["cp1", "cp2"]);
  expect(await lab.sh("cp1", "cat /etc/kubernetes/manifests/kube-apiserver.yaml")).toMatch(
    /--event-ttl=2h[^]*mountPath: \/audit/,
  );
  expect((await fetchAcrossNodes(kubectl, "w2", "w1")).page).toBe("hello");
});
