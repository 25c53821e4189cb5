import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { apply, hosts, life } from "./support/chaos-life.ts";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { previousVersion } from "./support/machine.ts";
import { serveContainerd2 } from "./support/runtime-upgrade.ts";
import { listEtcdMembers, readyNodes, votersIn } from "./support/workloads.ts";

const count = Number(process.env.CHAOS_POINTS ?? 3);
const seed = Number(process.env.CHAOS_SEED ?? 1);

// One cluster goes through its life, and then a new one does.
const draws = fc.sample(fc.noBias(fc.array(fc.nat(999), { minLength: 4, maxLength: 4 })), { seed, numRuns: count });
const points = draws.map(([step, moment, blow, victim], index) => {
  const stage = life[index % life.length];
  const [action, seconds] = Object.entries(stage.steps)[step % Object.keys(stage.steps).length];
  // A host that reboots gets a new link.
  const steady = hosts.filter((name) => !stage.reboots?.includes(name));
  const cut = blow % 4 === 0 ? steady[victim % steady.length] : undefined;
  const delay = Math.round(seconds * moment);
  const title = `${index + 1}. ${stage.name}: ${cut ? `the link of ${cut} is cut` : "SIGKILL"} ${delay} ms into ${action}`;
  return [title, { ...stage, action, delay, cut }];
});

const file = {};
let lab, kubectl, containerd;
let converged = 0;

beforeAll(async () => {
  containerd = await serveContainerd2();
});

afterAll(async () => {
  console.info(`${converged} of ${count} interrupted runs converged (seed ${seed})`);
  containerd?.stop();
  await lab?.close();
});

function write({ controlPlanes, workers, version, runtime }) {
  const etcd = { extraArgs: { "quota-backend-bytes": `${64 * 1024 ** 2}` } };
  lab.write({ controlPlanes, workers, spec: { kubernetes: { version, etcd }, ...(runtime && containerd.spec) } });
}

async function interruptAndRepeat(command, { action, delay, cut }) {
  const interrupted = lab.keeladm.launch(command);
  await interrupted.printed(new RegExp(`${action} \\(`));
  await sleep(delay);
  if (cut) {
    // Long enough for SSH to give the connection up.
    await lab.setLink(cut, "down");
    await sleep(22_000);
    await lab.setLink(cut, "up");
  } else interrupted.child.kill("SIGKILL");
  // After a run that has got through, the same command would be a new request.
  if ((await interrupted.done).status !== 0) await lab.keeladm.ok(...command);
}

test.each(points)("the next run converges after %s", { timeout: 12 * 60_000 }, async (_, point) => {
  const { name, to, command = apply, reboots = [] } = point;
  if (name === "create") {
    await lab?.close();
    lab = new Lab("chaos", previousVersion);
    await lab.boot(...hosts);
  }
  write(Object.assign(file, to));
  const given = { lab, kubectl, backup: join(lab.folder, "backup") };
  const check = await point.prepare?.(given);
  const args = Array.isArray(command) ? command : command(given);
  const { rebooted } = await lab.withFirmware(() => interruptAndRepeat(args, point));

  expect([rebooted.length, new Set(rebooted)]).toEqual([reboots.length, new Set(reboots)]);
  await check?.();
  const nodes = [...file.controlPlanes, ...file.workers];
  kubectl = await kubectlFor(lab.keeladm);
  await expect.poll(() => readyNodes(kubectl)).toEqual(nodes);
  expect(votersIn(await lab.sh("cp1", listEtcdMembers))).toEqual(file.controlPlanes);
  expect(await kubectl.ok("get", "nodes")).not.toContain("SchedulingDisabled");
  expect((await lab.keeladm.json("status")).nodes).toMatchObject(
    nodes.map((node) => ({ name: node, version: file.version })),
  );
  if (name === "create") await kubectl.ok("create", "secret", "generic", "vault", "--from-literal=word=open-sesame");
  expect(atob((await kubectl.json("get", "secret", "vault")).data.word)).toBe("open-sesame");
  expect(await lab.keeladm.json("plan", "--prune")).toMatchObject({ actions: [] });
  converged++;
});
