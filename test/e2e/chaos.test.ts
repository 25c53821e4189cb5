import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { previousVersion, version } from "./support/machine.ts";
import { listEtcdMembers, readyNodes, votersIn } from "./support/workloads.ts";

const count = Number(process.env.CHAOS_POINTS ?? 3);
const seed = Number(process.env.CHAOS_SEED ?? 1);

const file = (controlPlanes, workers, wanted) => ({
  controlPlanes,
  workers,
  spec: { kubernetes: { version: wanted } },
});
const three = ["cp1", "cp2", "cp3"];
const pruneSteps = { "drain-node": 0.2, "reset-host": 1, "delete-node": 0.1, "remove-etcd-member": 6 };

// One cluster goes through these in turn, and then a new one does. `steps` are actions of the run, each with how many
// seconds into it the blow may fall.
const life = [
  {
    name: "create",
    to: file(three, ["w1"], previousVersion),
    steps: {
      "stamp-host": 0.1,
      "create-keys": 0.3,
      "prepare-node": 1,
      "start-control-plane": 12,
      "configure-cluster": 1,
      "join-node": 3,
    },
  },
  { name: "prune", to: file(["cp1"], [], previousVersion), steps: pruneSteps },
  {
    name: "grow",
    to: file(three, ["w1"], previousVersion),
    steps: { "prepare-node": 1, "w1: join-node": 2, "cp2: join-node": 6, "cp3: join-node": 6 },
  },
  {
    name: "upgrade",
    to: file(three, ["w1"], version),
    steps: {
      "stage-artifacts": 6,
      "take-snapshot": 0.5,
      "update-control-plane": 15,
      "configure-cluster": 1,
      "drain-node": 0.2,
      "update-kubelet": 4,
      "uncordon-node": 0.05,
    },
  },
  { name: "prune", to: file(["cp1"], ["w1"], version), steps: pruneSteps },
];
const hosts = [...three, "w1"];

const draws = fc.sample(fc.noBias(fc.array(fc.nat(999), { minLength: 4, maxLength: 4 })), { seed, numRuns: count });
const points = draws.map(([step, moment, blow, victim], index) => {
  const { name, to, steps } = life[index % life.length];
  const [action, seconds] = Object.entries(steps)[step % Object.keys(steps).length];
  const cut = blow % 4 === 0 ? hosts[victim % hosts.length] : undefined;
  const delay = Math.round(seconds * moment);
  const title = `${index + 1}. ${name}: ${cut ? `the link of ${cut} is cut` : "SIGKILL"} ${delay} ms into ${action}`;
  return [title, { name, to, action, delay, cut }];
});

let lab;
let converged = 0;

afterAll(async () => {
  console.info(`${converged} of ${count} interrupted runs converged (seed ${seed})`);
  await lab?.close();
});

test.each(points)("the next apply converges after %s", async (_, { name, to, action, delay, cut }) => {
  if (name === "create") {
    await lab?.close();
    lab = new Lab("chaos", previousVersion);
    await lab.boot(...hosts);
  }
  lab.write(to);
  const apply = ["apply", "--prune", "--yes", "--confirm", "lab"];
  const interrupted = lab.keeladm.launch(apply);
  await interrupted.printed(new RegExp(`${action} \\(`));
  await sleep(delay);
  if (cut) {
    // Long enough for SSH to give the connection up.
    await lab.setLink(cut, "down");
    await sleep(22_000);
    await lab.setLink(cut, "up");
  } else interrupted.child.kill("SIGKILL");
  await interrupted.done;

  await lab.keeladm.ok(...apply);
  const nodes = [...to.controlPlanes, ...to.workers];
  const kubectl = await kubectlFor(lab.keeladm);
  await expect.poll(() => readyNodes(kubectl)).toEqual(nodes);
  expect(votersIn(await lab.sh("cp1", listEtcdMembers))).toEqual(to.controlPlanes);
  expect(await kubectl.ok("get", "nodes")).not.toContain("SchedulingDisabled");
  expect((await lab.keeladm.json("status")).nodes).toMatchObject(
    nodes.map((node) => ({ name: node, ...to.spec.kubernetes })),
  );
  expect(await lab.keeladm.json("plan", "--prune")).toMatchObject({ actions: [] });
  converged++;
});
