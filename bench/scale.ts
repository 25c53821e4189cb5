// How `plan` grows with the number of hosts, behind one jump host with sshd's default limits; and the planner alone.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { planCluster } from "../src/cluster/planner/plan-cluster.ts";
import { agentSource } from "../test/cluster/model-actions.ts";
import { clusterOf, freshHost, World } from "../test/cluster/model.ts";
import { installPackages } from "../test/admission/support/debian.ts";
import { keeladmWith } from "../test/e2e/support/cli.ts";
import { Lab } from "../test/e2e/support/lab.ts";
import { prepareMachine, version } from "../test/e2e/support/machine.ts";
import { seconds } from "./measure.ts";

/** Each is an sshd with its own network, host name and machine id, inside one local host. */
const addLightHosts = (first, last) => `
ip link show light &>/dev/null || { ip link add light up type bridge; ip address add 10.99.0.254/24 dev light; }
for n in {${first}..${last}}; do
  ip netns add h$n
  ip link add v$n up master light type veth peer name eth0 netns h$n
  printf '%032x\\n' $n >/run/id$n
  ip -n h$n -batch - <<<"link set eth0 up"$'\\n'"address add 10.99.0.$n/24 dev eth0"$'\\n'"route add default via 10.99.0.254"
  ip netns exec h$n unshare --uts sh -ec "hostname h$n; mount --bind /run/id$n /etc/machine-id; /usr/sbin/sshd -o PidFile=none -o UsePAM=no"
done`;

async function plannerSeconds(count) {
  const world = new World(3, 0);
  const workers = Array.from({ length: count - 3 }, (_, index) => ({
    address: `192.0.${3 + (index >> 7)}.${(index & 127) + 1}`,
  }));
  for (const [index, { address }] of workers.entries())
    world.hosts.set(address, freshHost(`w${index}`, address, `m${index}`));
  const cluster = clusterOf({ ...world.file, workers });
  let plan;
  const time = await seconds(() => (plan = planCluster(world.look(cluster), { agentSource, prune: false })));
  if (plan.stages.flat().length < count) throw new Error(`the planner refused: ${plan.problems[0]?.message}`);
  return time;
}

for (const count of [500, 5000])
  console.log(`The planner, for ${count} new nodes: ${(await plannerSeconds(count)).toFixed(2)} s`);

installPackages("time");
const cleanUp = await prepareMachine([version]);
const lab = new Lab("bench");
const [results, timeFile] = [{}, join(lab.folder, "time")];
try {
  await lab.boot("jump");
  const keeladm = keeladmWith(["-f", lab.file], {
    within: ["prlimit", "--nofile=1024", "time", "-f", "%e %M", "-o", timeFile],
  });
  const { identityFile } = lab;
  const jumpHost = { address: lab.address("jump"), user: "root", identityFile };
  const ssh = { user: "root", identityFile, knownHostsFile: "./known_hosts", configFile: "/dev/null", jumpHost };
  for (const [first, last] of [
    [1, 20],
    [21, 200],
  ]) {
    await lab.sh("jump", addLightHosts(first, last));
    const morePools = [{ name: "worker", role: "worker", hosts: [`10.99.0.4-10.99.0.${last}`] }];
    lab.write({ controlPlanes: [], control: { hosts: ["10.99.0.1-10.99.0.3"] }, morePools, spec: { ssh } });
    const { actions } = await keeladm.json("plan");
    const [time, kibibytes] = readFileSync(timeFile, "utf8").split(" ").map(Number);
    results[last] = {
      planned: actions.filter(({ kind }) => kind === "stamp-host").length,
      seconds: time,
      peakMiB: Math.ceil(kibibytes / 1024),
    };
  }
  console.table(results);
} finally {
  await lab.close();
  await cleanUp();
}
