// How `plan` grows with the number of hosts, behind one jump host with sshd's default limits; and the planner alone.
import { clusterStateOf } from "../src/state/cluster-state.ts";
import { keeladmWith } from "../test/e2e/support/cli.ts";
import { runningCluster, scheduled } from "../test/model/runs.ts";
import { addressOf, clusterOf, freshHost } from "../test/model/world.ts";
import { withLightHosts } from "./light-hosts.ts";
import { median, seconds, withUsage } from "./measure.ts";
import { builds } from "./release.ts";

/** Three control planes run. The workers are first new, and then copies of one that has joined. */
async function plannerSeconds(count) {
  const world = await runningCluster(3, 1, { network: { podCIDRs: ["10.128.0.0/10"] } });
  const added = Array.from({ length: count - 4 }, (_, index) => ({
    name: `w${index}`,
    address: `192.0.${3 + (index >> 7)}.${(index & 127) + 1}`,
  }));
  const cluster = clusterOf({ ...world.file, workers: ["worker-1", ...added] });
  async function timed(isExpected) {
    const observed = world.observe(cluster);
    const times = [];
    let planned;
    for (let turn = 0; turn < 7; turn++)
      times.push(await seconds(() => (planned = scheduled(world, { state: clusterStateOf(cluster, observed) }))));
    if (planned.problems.length > 0 || !isExpected(planned.stages.flat()))
      throw new Error(`the plan is wrong: ${JSON.stringify(planned).slice(0, 500)}`);
    return Number(median(times).toFixed(3));
  }
  for (const { name, address } of added) world.hosts.set(address, freshHost(name, address, name));
  const joining = await timed((actions) => actions.length > count);
  const joined = JSON.stringify([world.host("worker-1"), world.nodes.get("worker-1"), world.entries.get("worker-1")]);
  for (const { name, address } of added) {
    const [host, node, entry] = JSON.parse(
      joined
        .replaceAll("worker-1", name)
        .replaceAll(addressOf("worker-1"), address)
        .replace(/machine-\d+/g, name),
    );
    world.hosts.set(address, host);
    world.nodes.set(name, node);
    world.entries.set(name, entry);
  }
  return { joining, settled: await timed((actions) => actions.length === 0) };
}

console.log("The planner's seconds, by the number of nodes:");
console.table({ 500: await plannerSeconds(500), 5000: await plannerSeconds(5000) });

const results = [];
await withLightHosts(async (lab, growTo) => {
  for (const count of [20, 200]) {
    await growTo(count);
    // In both orders, since the machine drifts and the first run meets cold caches.
    for (const [build, program] of [...builds, ...builds.toReversed()]) {
      const { result, ...used } = await withUsage((within) =>
        keeladmWith(["-f", lab.file], { within: ["prlimit", "--nofile=1024", ...within] }, program).json("plan"),
      );
      results.push({ build, planned: result.actions.filter(({ kind }) => kind === "stamp-host").length, ...used });
    }
  }
});
console.table(results);
