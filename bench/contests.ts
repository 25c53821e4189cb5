// Each contest gives the figures of its baseline and of keeladm, for one round: seconds, or for `upload` MiB. Given the last
// release's program, it takes that as the baseline.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import pLimit from "p-limit";
import { shellLine } from "../src/clients/ssh/arguments.ts";
import { renderTemplate } from "../src/spec/template.ts";
import { keeladmWith, kubectlFor, start, succeeding } from "../test/e2e/support/cli.ts";
import { Lab } from "../test/e2e/support/lab.ts";
import { previousVersion, scratchFolder, version } from "../test/e2e/support/machine.ts";
import { createWithPlainKubeadm, initWithPlainKubeadm, preparePodNetwork } from "../test/e2e/support/plain-kubeadm.ts";
import { slowLink } from "../test/e2e/support/slow-link.ts";
import { createHosted } from "./hosted.ts";
import { withLightHosts } from "./light-hosts.ts";
import { median, seconds } from "./measure.ts";
import { upgradeWithPlainKubeadm } from "./plain-upgrade.ts";
import { installBare } from "./upload.ts";

const five = { controlPlanes: ["cp1", "cp2", "cp3"], workers: ["w1", "w2"] };
const one = { controlPlanes: ["cp1"], workers: [] };
const namesOf = ({ controlPlanes, workers }) => [...controlPlanes, ...workers];

/** The round that is under way: where its trace goes, and what else it finds that is worth keeping. */
export const current = { trace: undefined, notes: {} };

const traceFlags = () => (current.trace ? ["--trace", current.trace] : []);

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
  const kibibytes = await Promise.all(namesOf(shape).map((name) => lab.sh(name, peak)));
  current.notes.agentMiB = Math.ceil(Math.max(...kibibytes) / 1024);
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

const loginTo = (lab) => ["-F", "/dev/null", "-i", lab.identityFile, "-o", `UserKnownHostsFile=${lab.knownHostsFile}`];

/** As many logins as keeladm starts at once. From ten on, the jump host would drop some. */
const concurrency = 8;

const planMany = (release, round) =>
  withLightHosts(async (lab, growTo) => {
    const addresses = await growTo(200);
    const plan = (program) => () => seconds(() => lab.keeladmAt(program).ok("plan", "--concurrency", `${concurrency}`));
    const jump = `ProxyCommand=${shellLine(["ssh", ...loginTo(lab), "-W", "%h:%p", `root@${lab.address("jump")}`])}`;
    const logIn = (address) => toEnd("ssh", ...loginTo(lab), "-o", jump, `root@${address}`, "true");
    // This makes the hosts' keys known.
    await plan()();
    return pair(
      round,
      release ? plan(release) : () => seconds(() => pLimit(concurrency).map(addresses, logIn)),
      plan(),
    );
  });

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
        const { ready, applied, idleMiB } = await createHosted(traceFlags());
        current.notes = { applied: Number(applied.toFixed(1)), ...idleMiB };
        return ready;
      },
    ),
  upgrade: (release, round) => pair(round, () => (release ? upgrade(release) : plainUpgrade()), upgrade),
  idle: (release) =>
    onNewHosts(five, version, async (lab) => {
      if (release) await apply(lab, five, {}, release);
      await apply(lab, five);
      // By turns, each `apply` would put its own agent on the nodes. `plan` is an idle `apply` but for the lock.
      if (release) return byTurns(...[release, undefined].map((program) => () => lab.keeladmAt(program).ok("plan")));
      return byTurns(
        () => toEnd("ssh", ...loginTo(lab), `root@${lab.address("w1")}`, "true"),
        () => lab.keeladm.ok("apply", ...traceFlags()),
      );
    }),
  plan: planMany,
  /** The baseline is one host's share: what a control plane is sent when it is alone. */
  upload: (_release, round) =>
    pair(
      round,
      async () => (await installBare(one)).sentMiB,
      async () => {
        const { sentMiB, ...used } = await installBare({ ...five, workers: ["w1", "w2", "w3"] }, traceFlags());
        current.notes = used;
        return sentMiB;
      },
    ),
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
