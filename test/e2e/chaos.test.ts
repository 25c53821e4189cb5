import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { previousVersion, version } from "./support/machine.ts";
import { listEtcdMembers, readyNodes, votersIn } from "./support/workloads.ts";

const count = Number(process.env.CHAOS_POINTS ?? 3);
const seed = Number(process.env.CHAOS_SEED ?? 1);

const three = ["cp1", "cp2", "cp3"];
const small = { controlPlanes: ["cp1"], workers: ["w1"] };
const full = { controlPlanes: three, workers: ["w1", "w2"] };
const upgraded = { kubernetes: { version } };

// `steps` are the actions of a run, each with how many seconds into it the blow may fall.
const journeys = {
  create: {
    to: { controlPlanes: three, workers: ["w1"] },
    steps: {
      "stamp-host": 0.1,
      "create-keys": 0.3,
      "prepare-node": 1,
      "start-control-plane": 12,
      "configure-cluster": 1,
      "join-node": 3,
    },
  },
  grow: {
    from: small,
    to: full,
    steps: { "prepare-node": 1, "w2: join-node": 2, "cp2: join-node": 6, "cp3: join-node": 6 },
  },
  prune: {
    from: full,
    to: small,
    steps: { "drain-node": 0.2, "reset-host": 1, "delete-node": 0.1, "remove-etcd-member": 6 },
  },
  upgrade: {
    version: previousVersion,
    from: { controlPlanes: three, workers: ["w1"] },
    to: { controlPlanes: three, workers: ["w1"], spec: upgraded },
    steps: {
      "stage-artifacts": 6,
      "take-snapshot": 0.5,
      "update-control-plane": 15,
      "configure-cluster": 1,
      "update-kubelet": 4,
    },
  },
};

const draws = fc.sample(fc.noBias(fc.tuple(fc.nat(999), fc.nat(999), fc.nat(999), fc.nat(999))), {
  seed,
  numRuns: count,
});
const points = draws.map(([step, moment, blow, victim], index) => {
  const [name, journey] = Object.entries(journeys)[index % 4];
  const [action, seconds] = Object.entries(journey.steps)[step % Object.keys(journey.steps).length];
  const hosts = [
    ...new Set([journey.from, journey.to].flatMap((file) => (file ? [...file.controlPlanes, ...file.workers] : []))),
  ];
  const cut = blow % 3 === 0 ? hosts[victim % hosts.length] : undefined;
  const delay = Math.round(seconds * moment);
  return {
    journey,
    action,
    delay,
    hosts,
    cut,
    title: `${index + 1}. ${name}: ${cut ? `the link of ${cut} is cut` : "SIGKILL"} ${delay} ms into ${action}`,
  };
});

let converged = 0;
afterAll(() => console.info(`${converged} of ${count} interrupted runs converged (seed ${seed})`));

for (const { journey, action, delay, hosts, cut, title } of points) {
  test(`the next apply converges after ${title}`, { timeout: 900_000 }, async () => {
    const lab = new Lab("chaos", journey.version);
    onTestFinished(() => lab.close());
    await lab.boot(...hosts);
    if (journey.from) {
      lab.write(journey.from);
      await lab.keeladm.ok("apply");
    }
    lab.write(journey.to);
    const apply = ["apply", "--prune", "--yes", "--confirm", "lab"];
    const interrupted = lab.keeladm.launch(apply);
    await interrupted.printed(new RegExp(`${action} \\(`));
    await sleep(delay);
    if (cut) {
      // Long enough for SSH to give the connection up.
      await lab.setLink(cut, "down");
      await sleep(25_000);
      await lab.setLink(cut, "up");
    } else interrupted.child.kill("SIGKILL");
    await interrupted.done;

    await lab.keeladm.ok(...apply);
    const nodes = [...journey.to.controlPlanes, ...journey.to.workers];
    const kubectl = await kubectlFor(lab.keeladm);
    await expect.poll(() => readyNodes(kubectl)).toEqual(nodes);
    expect(votersIn(await lab.sh("cp1", listEtcdMembers))).toEqual(journey.to.controlPlanes);
    expect(await kubectl.ok("get", "nodes")).not.toContain("SchedulingDisabled");
    expect((await lab.keeladm.json("status")).nodes).toMatchObject(nodes.map((name) => ({ name, version })));
    expect(await lab.keeladm.json("plan", "--prune")).toMatchObject({ actions: [] });
    converged++;
  });
}
