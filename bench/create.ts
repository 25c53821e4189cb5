// Times `keeladm apply` against plain kubeadm, from booted hosts to five Ready nodes.
import { parseArgs } from "node:util";
import { kubectlFor } from "../test/e2e/support/cli.ts";
import { Lab } from "../test/e2e/support/lab.ts";
import { prepareMachine, version } from "../test/e2e/support/machine.ts";
import { createWithPlainKubeadm, preparePodNetwork } from "../test/e2e/support/plain-kubeadm.ts";

const { values } = parseArgs({ options: { json: { type: "boolean" }, runs: { type: "string", default: "3" } } });
const controlPlanes = ["cp1", "cp2", "cp3"];
const workers = ["w1", "w2"];

async function seconds(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

let agentKiB = 0;

const contenders = {
  // Its pod network is in place before the clock starts, while keeladm's time includes setting up its own.
  async baseline(lab) {
    await preparePodNetwork(lab, [...controlPlanes, ...workers]);
    return seconds(() => createWithPlainKubeadm(lab, { controlPlanes, workers, version }));
  },
  async keeladm(lab) {
    lab.write({ controlPlanes, workers });
    const time = await seconds(() => lab.keeladm.ok("apply"));
    await (
      await kubectlFor(lab.keeladm)
    ).ok("wait", "--for=condition=Ready", "--timeout=0", "node", ...controlPlanes, ...workers);
    const peak = "awk '/VmHWM/ { print $2 }' /proc/$(systemctl show -P MainPID keeladm-agent)/status";
    for (const name of [...controlPlanes, ...workers]) agentKiB = Math.max(agentKiB, Number(await lab.sh(name, peak)));
    return time;
  },
};

const runs = { baseline: [], keeladm: [] };
const cleanUp = await prepareMachine([version]);
try {
  for (let round = 1; round <= Number(values.runs); round++) {
    for (const [name, create] of Object.entries(contenders)) {
      const lab = new Lab(`bench-${name}`);
      try {
        await lab.boot(...controlPlanes, ...workers);
        runs[name].push(Number((await create(lab)).toFixed(1)));
      } finally {
        await lab.close();
      }
      console.error(`run ${round}: ${name} ${runs[name].at(-1)} s`);
    }
  }
} finally {
  await cleanUp();
}

const median = (times) => times.toSorted((a, b) => a - b)[Math.floor(times.length / 2)];
const [keeladm, baseline] = [median(runs.keeladm), median(runs.baseline)];
const ratio = Number((keeladm / baseline).toFixed(3));
const agentMiB = Math.ceil(agentKiB / 1024);
const summary = `keeladm ${keeladm} s, plain kubeadm ${baseline} s, ratio ${ratio}; the agent's peak memory ${agentMiB} MiB`;
console.log(values.json ? JSON.stringify({ keeladm, baseline, ratio, runs, agentMiB }) : summary);
