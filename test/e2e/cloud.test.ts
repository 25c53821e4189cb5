import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { apply, parseCluster } from "../../src/index.ts";
import { cloudUser } from "../openstack/user.ts";
import { keeladmWith, kubectlFor } from "./support/cli.ts";
import { startCloudOn } from "./support/cloud-on-hosts.ts";
import { Lab } from "./support/lab.ts";
import { packages } from "./support/machine.ts";
import { mirrorFolder } from "./support/mirror.ts";
import { fetchAcrossNodes, pod, readyNodes, startPods } from "./support/workloads.ts";

describe("OpenStack servers that are local hosts, and run their user data under cloud-init", () => {
  const lab = new Lab("cloud");
  const keeladm = keeladmWith(["-f", lab.file]);
  const [control, first, second] = ["prod-control-1", "prod-worker-1", "prod-worker-2"];
  const injected = new Map();
  let cloud, mirror, kubectl, before;

  beforeAll(async () => {
    const files = await mirrorFolder();
    symlinkSync(join((await packages()).images, "busybox.tar"), join(files, "busybox.tar"));
    ({ cloud, mirror } = await startCloudOn(lab, [control, first, second], files, (name, userData) =>
      injected.set(name, /ssh-ed25519 [^"]+/.exec(userData.split("ed25519_public")[1])[0]),
    ));
  });
  const user = cloudUser(() => cloud.authUrl);
  const write = (workers) =>
    writeFileSync(lab.file, user.fileOf({ workers, spec: { artifacts: { from: "packages" } } }));
  const offeredKey = (name) =>
    execFileSync("ssh-keyscan", ["-t", "ed25519", lab.address(name)], { encoding: "utf8", stdio: "pipe" });

  afterAll(async () => {
    cloud?.stop();
    mirror?.stop();
    await lab.close();
  });

  test("plan makes nothing, and apply ends with Ready nodes that have provider IDs and new host keys", async () => {
    before = await user.project.holdings();
    write(1);
    expect((await keeladm.json("plan")).actions).toContainEqual(
      expect.objectContaining({ kind: "start-machine", node: first }),
    );
    expect(await user.project.holdings()).toEqual(before);
    const { stdout, stderr } = await keeladm.ok("apply", "--verbose");
    expect(stdout + stderr).not.toMatch(/PRIVATE KEY|c0rrect|admin-password/);
    kubectl = await kubectlFor(keeladm);
    expect(await readyNodes(kubectl)).toEqual([control, first]);
    for (const { id, name, metadata } of cloud.servers) {
      expect((await kubectl.json("get", "node", name)).spec.providerID).toBe(`openstack:///${id}`);
      expect(offeredKey(name)).toContain(metadata["keeladm-host-key"]);
      expect(offeredKey(name)).not.toContain(injected.get(name));
    }
    expect(await keeladm.json("apply")).toEqual({ actions: [], warnings: [], unreachable: [], largeRemoval: false });
  });

  test("a higher count adds a node, and a silent pod's logs stay open for over 50 s", async () => {
    const importBusybox = (name) =>
      lab.atConsole(name, `curl -s http://${mirror.host}/busybox.tar | ctr -n k8s.io images import -`);
    await importBusybox(first);
    await startPods(kubectl, pod("silent", { nodeName: first }, ["sh", "-c", "sleep 70; echo at last; sleep 3600"]));
    const throughBalancer = "kubectl --kubeconfig /etc/kubernetes/admin.conf --server https://127.0.0.1:7445";
    const grow = async () => {
      write(2);
      await keeladm.ok("apply");
      await importBusybox(second);
      return fetchAcrossNodes(kubectl, first, second);
    };
    const [logged, { page }] = await Promise.all([
      lab.atConsole(control, `head -n 1 < <(timeout 100 ${throughBalancer} logs -f silent 2>&1)`),
      grow(),
    ]);
    expect([logged, page]).toEqual(["at last", "hello"]);
    await kubectl.ok("delete", "pod", "silent");
  });

  test("machine kubeconfig logs in to a Machine, and only with a host key that it knows", async () => {
    const [file, knownHosts] = [join(lab.folder, "machine.json"), join(lab.folder, "known")];
    const machineOf = (name) => {
      const metadata = { name, annotations: { "openstack-ip-address": lab.address(name) } };
      writeFileSync(
        file,
        JSON.stringify({ kind: "Machine", metadata, spec: { providerSpec: { value: { sshUserName: "keeladm" } } } }),
      );
    };
    const fetch = () =>
      keeladmWith([]).attempt(
        "machine",
        "kubeconfig",
        file,
        "--identity-file",
        join(user.folder, "key"),
        "--known-hosts-file",
        knownHosts,
      );
    machineOf(control);
    writeFileSync(knownHosts, `${lab.address(control)} ${injected.get(control)}\n`);
    expect(await fetch()).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining("host key") });
    writeFileSync(knownHosts, offeredKey(control) + offeredKey(first));
    writeFileSync(join(lab.folder, "fetched"), (await fetch()).stdout);
    expect(await kubectl.ok("--kubeconfig", join(lab.folder, "fetched"), "get", "nodes", "-o", "name")).toContain(
      second,
    );
    machineOf(first);
    expect(await fetch()).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining("admin.conf") });
  });

  test("a lower count removes nothing without --prune", async () => {
    write(1);
    await keeladm.attempt("apply", "--yes");
    expect(cloud.servers).toHaveLength(3);
    await keeladm.ok("apply", "--prune", "--yes");
    expect(cloud.servers.map(({ name }) => name).sort()).toEqual([control, first]);
    expect(await readyNodes(kubectl)).toEqual([control, first]);
  });

  test("a worker whose server falls into ERROR is reported, and replaced", async () => {
    await lab.powerOff(first);
    Object.assign(
      cloud.servers.find(({ name }) => name === first),
      { status: "ERROR", fault: { message: "Its host is lost" } },
    );
    expect((await keeladm.attempt("plan")).stdout).toContain("Its host is lost");
    await keeladm.ok("apply", "--yes");
    const { id } = cloud.servers.find(({ name }) => name === first);
    expect((await kubectl.json("get", "node", first)).spec.providerID).toBe(`openstack:///${id}`);
    expect(await keeladm.json("status")).toMatchObject({ healthy: true });
  });

  test("a program's own provider adds a pool to the same cluster, and takes it away", async () => {
    let made = [];
    const own = {
      list: async () => made,
      async create({ name, pool, clusterUid }) {
        await lab.boot(name);
        made.push({
          name,
          pool,
          clusterUid,
          address: lab.address(name),
          hostKey: lab.hostKey(name),
          providerID: `own://${name}`,
        });
      },
      async delete({ name }) {
        await lab.powerOff(name);
        made = [];
      },
    };
    const applyWith = (count) => {
      const file = JSON.parse(readFileSync(lab.file, "utf8"));
      file.spec.pools.push({
        name: "own",
        role: "worker",
        provider: { name: "own", count },
        ssh: { user: "root", identityFile: lab.identityFile },
      });
      return apply(parseCluster(JSON.stringify(file)), { providers: { own }, prune: true, confirm: async () => true });
    };
    await applyWith(1);
    expect((await kubectl.json("get", "node", "prod-own-1")).spec.providerID).toBe("own://prod-own-1");
    await applyWith(0);
    expect([made, await readyNodes(kubectl)]).toEqual([[], [control, first]]);
  });

  test("destroy leaves the project as it was", async () => {
    await keeladm.ok("destroy", "--confirm", "prod");
    expect(await user.project.holdings()).toEqual(before);
  });
});
