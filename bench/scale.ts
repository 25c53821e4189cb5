// How `plan` grows with the number of hosts, behind one jump host with sshd's default limits; and the planner alone.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { clusterStateOf } from "../src/state/cluster-state.ts";
import { keeladmWith } from "../test/e2e/support/cli.ts";
import { Lab } from "../test/e2e/support/lab.ts";
import { installPackages } from "../test/faketime/support/debian.ts";
import { runningCluster, scheduled } from "../test/model/runs.ts";
import { addressOf, clusterOf, freshHost } from "../test/model/world.ts";
import { median, seconds } from "./measure.ts";
import { builds } from "./release.ts";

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

installPackages("time");
const lab = new Lab("bench");
const [results, timeFile] = [[], join(lab.folder, "time")];
try {
  await lab.boot("jump");
  // It runs the processes of all the hosts.
  await lab.sh(
    "jump",
    "for unit in ssh.service user-0.slice; do systemctl set-property --runtime $unit TasksMax=infinity; done",
  );
  const within = ["prlimit", "--nofile=1024", "time", "-f", "%e %M %U %S", "-o", timeFile];
  const { identityFile } = lab;
  const jumpHost = { address: `root@${lab.address("jump")}`, identityFile };
  const ssh = { user: "root", identityFile, knownHostsFile: "./known_hosts", configFile: "/dev/null", jumpHost };
  for (const [first, last] of [
    [1, 20],
    [21, 200],
  ]) {
    await lab.sh("jump", addLightHosts(first, last));
    const morePools = [{ name: "worker", role: "worker", hosts: [`10.99.0.4-10.99.0.${last}`] }];
    lab.write({ controlPlanes: [], control: { hosts: ["10.99.0.1-10.99.0.3"] }, morePools, spec: { ssh } });
    // In both orders, since the machine drifts and the first run meets cold caches.
    for (const [build, program] of [...builds, ...builds.toReversed()]) {
      const { actions } = await keeladmWith(["-f", lab.file], { within }, program).json("plan");
      const [time, kibibytes, user, system] = readFileSync(timeFile, "utf8").split(" ").map(Number);
      results.push({
        build,
        planned: actions.filter(({ kind }) => kind === "stamp-host").length,
        seconds: time,
        cpuSeconds: Math.round(user + system),
        peakMiB: Math.ceil(kibibytes / 1024),
      });
    }
  }
  console.table(results);
} finally {
  await lab.close();
}
