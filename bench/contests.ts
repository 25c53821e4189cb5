// Each contest gives the seconds of its baseline and of keeladm, for one round. Given the last release's program, it takes
// that as the baseline.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { renderTemplate } from "../src/spec/template.ts";
import { keeladmWith, kubectlFor, start, succeeding } from "../test/e2e/support/cli.ts";
import { Lab } from "../test/e2e/support/lab.ts";
import { previousVersion, scratchFolder, version } from "../test/e2e/support/machine.ts";
import { createWithPlainKubeadm, initWithPlainKubeadm, preparePodNetwork } from "../test/e2e/support/plain-kubeadm.ts";
import { slowLink } from "../test/e2e/support/slow-link.ts";
import { createHosted } from "./hosted.ts";
import { median, seconds } from "./measure.ts";
import { upgradeWithPlainKubeadm } from "./plain-upgrade.ts";

const five = { controlPlanes: ["cp1", "cp2", "cp3"], workers: ["w1", "w2"] };
const one = { controlPlanes: ["cp1"], workers: [] };
const namesOf = ({ controlPlanes, workers }) => [...controlPlanes, ...workers];

/** What is seen along the way. */
export const seen = { agentKiB: 0, hosted: [], traceFolder: undefined, traces: 0 };

const traceFlags = () => (seen.traceFolder ? ["--trace", join(seen.traceFolder, `${++seen.traces}.json`)] : []);

async function onNewHosts(shape, from, work) {
  const lab = new Lab("bench", from);
  try {
    await lab.boot(...namesOf(shape));
    return await work(lab);
  } finally {
    await lab.close();
  }
}

/** Its pod network is in place before the clock starts, while keeladm's time includes setting up its own. */
async function plainCreate(lab, shape, at = version) {
  await preparePodNetwork(lab, namesOf(shape));
  return seconds(() => createWithPlainKubeadm(lab, { ...shape, version: at }));
}

async function apply(lab, shape, spec = {}, release) {
  lab.write({ ...shape, spec });
  const time = await seconds(() => lab.keeladmAt(release).ok("apply", "--yes", ...traceFlags()));
  const kubectl = await kubectlFor(lab.keeladm, "--server", `${lab.address("cp1")}:6443`);
  await kubectl.ok("wait", "--for=condition=Ready", "--timeout=0", "node", ...namesOf(shape));
  if (release) return time;
  const peak = "awk '/VmHWM/ { print $2 }' /proc/$(systemctl show -P MainPID keeladm-agent)/status";
  for (const name of namesOf(shape)) seen.agentKiB = Math.max(seen.agentKiB, Number(await lab.sh(name, peak)));
  return time;
}

const create = (shape, release) => onNewHosts(shape, version, (lab) => apply(lab, shape, {}, release));

/** Each goes first in every other round, so that neither always runs on what the other has left warm or busy. */
const pair = async (round, baseline, keeladm) =>
  round % 2 === 1 ? [await baseline(), await keeladm()] : [await keeladm(), await baseline()].reverse();

const creation = (shape) => (release, round) =>
  pair(
    round,
    () => (release ? create(shape, release) : onNewHosts(shape, version, (lab) => plainCreate(lab, shape))),
    () => create(shape),
  );

const upgrade = (release) =>
  onNewHosts(five, previousVersion, async (lab) => {
    await apply(lab, five, {}, release);
    return apply(lab, five, { kubernetes: { version } }, release);
  });

const plainUpgrade = () =>
  onNewHosts(five, previousVersion, async (lab) => {
    await plainCreate(lab, five, previousVersion);
    return seconds(() => upgradeWithPlainKubeadm(lab, { ...five, version }));
  });

const createOver = (roundTripMs, release) =>
  onNewHosts(five, version, async (lab) =>
    apply(lab, five, { ssh: await slowLink(lab, namesOf(five), roundTripMs) }, release),
  );

/** Short commands take turns, and each one's median counts. */
async function byTurns(...commands) {
  const times = commands.map(() => []);
  for (let turn = 0; turn < 15; turn++)
    for (const [index, command] of commands.entries()) times[index].push(await seconds(command));
  return times.map(median);
}

const toEnd = (program, ...args) => succeeding(start(program, args).done);

export const contests = {
  create: creation(five),
  single: creation(one),
  /** The last release could not host, so its baseline is always plain kubeadm. */
  hosted: (_release, round) =>
    pair(
      round,
      () =>
        onNewHosts(one, version, async (lab) => {
          await preparePodNetwork(lab, ["cp1"]);
          return seconds(() => initWithPlainKubeadm(lab, "cp1", version));
        }),
      async () => {
        seen.hosted.push(await createHosted(traceFlags()));
        return seen.hosted.at(-1).ready;
      },
    ),
  upgrade: (release, round) => pair(round, () => (release ? upgrade(release) : plainUpgrade()), upgrade),
  idle: (release) =>
    onNewHosts(five, version, async (lab) => {
      if (release) await apply(lab, five, {}, release);
      await apply(lab, five);
      // By turns, each `apply` would put its own agent on the nodes. `plan` is an idle `apply` but for the lock.
      if (release) return byTurns(...[release, undefined].map((program) => () => lab.keeladmAt(program).ok("plan")));
      const login = ["-F", "/dev/null", "-i", lab.identityFile, "-o", `UserKnownHostsFile=${lab.knownHostsFile}`];
      return byTurns(
        () => toEnd("ssh", ...login, `root@${lab.address("w1")}`, "true"),
        () => lab.keeladm.ok("apply"),
      );
    }),
  validate(release) {
    const file = join(scratchFolder(), "cluster.yaml");
    const pools = [{ name: "control", role: "control-plane", hosts: ["192.0.2.11-192.0.2.13"] }];
    writeFileSync(file, renderTemplate({ name: "prod", version, pools }));
    const validate = (program) => () => keeladmWith(["-f", file], {}, program).ok("validate");
    return byTurns(release ? validate(release) : () => toEnd(process.execPath, "-e", "0"), validate());
  },
  /** Through a relay, with a round trip of 100 ms. The baseline is the same with no delay. */
  far: (release, round) =>
    pair(
      round,
      () => createOver(release ? 100 : 0, release),
      () => createOver(100),
    ),
};
