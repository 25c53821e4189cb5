import { afterAll, beforeAll, expect, test } from "vitest";
import { hasCrossedGoaway, startApiLoad } from "./support/api-load.ts";
import { kubectlFor, succeeding } from "./support/cli.ts";
import { watchEtcd } from "./support/etcd-log.ts";
import { Lab } from "./support/lab.ts";
import { previousVersion, version } from "./support/machine.ts";
import { fetchAcrossNodes, guardedService } from "./support/workloads.ts";

const lab = new Lab("upgrade", previousVersion);
const { keeladm } = lab;
const [controlPlanes, workers] = [
  ["cp1", "cp2", "cp3"],
  ["w1", "w2"],
];
const write = (wanted) => lab.write({ controlPlanes, workers, spec: { kubernetes: { version: wanted } } });
let kubectl;

beforeAll(async () => {
  await lab.boot(...controlPlanes, ...workers);
  write(previousVersion);
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
});

afterAll(() => lab.close());

test("an upgrade loses no request to the API or to a guarded Service", { timeout: 900_000 }, async () => {
  await kubectl.apply(...guardedService("web"), { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "load" } });
  await kubectl.ok("rollout", "status", "deployment/web", "--timeout=240s");
  const serviceAddress = (await kubectl.json("get", "service", "web")).spec.clusterIP;
  await expect.poll(() => lab.sh("w1", `curl -sm 2 http://${serviceAddress}/`)).toBe("hello");
  const kubeconfig = await keeladm.json("kubeconfig");
  const etcdEvents = await watchEtcd(lab, controlPlanes);

  write(version);
  const upgrade = keeladm.launch(["apply", "--yes", "-o", "json"]);
  // Staging changes nothing that runs, and beside the load it would take two cores a minute longer.
  await upgrade.printed(/take-snapshot \(/);
  upgrade.child.kill("SIGSTOP");
  const stopLoad = await startApiLoad(lab, "w1", { ...kubeconfig, serviceAddress });
  upgrade.child.kill("SIGCONT");
  const { stdout, stderr } = await succeeding(upgrade.done);
  const { sent, failures } = await stopLoad();
  console.info(stderr, `${sent} API requests; failed: ${JSON.stringify(failures)}`);

  const steps = JSON.parse(stdout).actions.map(({ kind }) => kind);
  expect([...new Set(steps)].slice(0, 7)).toEqual([
    "stage-artifacts",
    "take-snapshot",
    "update-control-plane",
    "configure-cluster",
    "drain-node",
    "update-kubelet",
    "uncordon-node",
  ]);
  expect(sent).toBeGreaterThan(100);
  const { stoppedAsFollowers, handovers } = await etcdEvents();
  expect.soft(stoppedAsFollowers).toEqual(controlPlanes);
  expect.soft(stderr.match(/etcd's lead passed/g)?.length ?? 0).toBeLessThanOrEqual(1);

  // Only a write that is in flight as the lead passes may be lost, and there are four writes a second.
  const atHandover = (at) => handovers.some((time) => Math.abs(Date.parse(at) - time) < 3000);
  const caughtByNewLeader = failures.filter(
    ({ write: isWrite, error, at }) => isWrite && /etcdserver: /.test(error) && atHandover(at),
  );
  expect(caughtByNewLeader.slice(2)).toEqual([]);
  // Each API server stops twice: for its own version, and for its kubelet's.
  const crossedGoaway = failures.filter(hasCrossedGoaway);
  expect(crossedGoaway.slice(2 * controlPlanes.length)).toEqual([]);
  expect(failures.filter((failure) => ![...caughtByNewLeader, ...crossedGoaway].includes(failure))).toEqual([]);
});

test("afterwards every part runs the new version, and there is nothing left to do", async () => {
  expect((await keeladm.json("status")).nodes).toMatchObject(Array(5).fill({ ready: true, version }));
  await kubectl.ok("rollout", "status", "daemonset/kube-proxy", "--namespace=kube-system", "--timeout=240s");
  const images = await kubectl.ok(
    "get",
    "pods",
    "--namespace=kube-system",
    "--output=jsonpath={.items[*].spec.containers[*].image}",
  );
  expect(images.match(/kube-[\w-]+:\S+/g).map((image) => image.split(":")[1])).toEqual(Array(14).fill(`v${version}`));
  expect(await kubectl.ok("get", "nodes")).not.toContain("SchedulingDisabled");
  expect((await fetchAcrossNodes(kubectl, "w1", "w2")).page).toBe("hello");
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
  // Plain kubeadm still understands the cluster. Its trial Job needs upstream's pause image.
  expect(
    await lab.sh("cp2", `kubeadm upgrade plan v${version} --ignore-preflight-errors=SystemVerification,CreateJob`),
  ).toContain(`Cluster version: ${version}`);
});

test("going down a minor version is refused", async () => {
  write(previousVersion);
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("cannot go down"),
  });
});
