// Peak memory of backing up and restoring an etcd of 2 GiB: on the operator's machine, and in the control plane's sender.
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { waitUntilClear } from "../src/wait.ts";
import { newAgeKey } from "../test/e2e/support/age.ts";
import { keeladmWith } from "../test/e2e/support/cli.ts";
import { Lab } from "../test/e2e/support/lab.ts";
import { never } from "../test/e2e/support/machine.ts";
import { startStore } from "../test/e2e/support/seaweedfs.ts";
import { withUsage } from "./measure.ts";

const values = 16 * Number(process.env.STORE_MIB ?? 2048);
const etcdctl = "etcdctl --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key";
const fill = readFileSync(new URL("backup-fill.mjs", import.meta.url), "utf8");
const count = `cd /etc/kubernetes/pki/etcd; ${etcdctl} get /noise/ --prefix --count-only -w fields | grep -oP '"Count" : \\K.*'`;
// The kernel keeps each process's peak, so the last look before the sender ends has it.
const runSender = `
systemctl stop keeladm-snapshot.timer
/opt/keeladm/snapshot scheduled 1 1 >&2 &
while line=$(grep -s VmHWM /proc/$!/status); do peak=\${line//[^0-9]/}; sleep 0.1; done
wait $! && echo "$SECONDS $peak"`;

const [lab, results] = [new Lab("bench"), {}];
const at = (name) => join(lab.folder, name);

function record(name, { seconds, peakMiB }) {
  results[name] = { seconds, peakMiB };
  console.log(name, results[name]);
}

const measure = async (name, ...args) =>
  record(name, await withUsage((within) => keeladmWith(["-f", lab.file], { within }).ok(...args)));

let store;
try {
  await lab.boot("cp");
  const { recipient, identityFile } = await newAgeKey();
  store = await startStore({ address: lab.onSegment(254) });
  const kubernetes = { etcd: { extraArgs: { "quota-backend-bytes": `${8 * 2 ** 30}`, "snapshot-count": "500" } } };
  lab.write({ controlPlanes: ["cp"], spec: { kubernetes, backups: { recipients: [recipient], s3: store.s3 } } });
  await lab.keeladm.ok("apply");
  const unsent = async () => ((await store.objects()).length > 0 ? undefined : "there is none");
  await waitUntilClear(unsent, { what: "the first backup", seconds: 120, signal: never });
  await lab.sh("cp", `node --input-type=module - ${values}`, fill);
  console.log(`etcd is filled after ${Math.round(process.uptime())} s.`);

  await measure("backup --out", "backup", "--out", at("backup"));
  console.log(`The backup has ${(statSync(at("backup")).size / 2 ** 30).toFixed(2)} GiB.`);
  await measure("backup --out --recipient", "backup", "--out", at("backup"), "--recipient", recipient);
  rmSync(at("backup"));
  const [seconds, kibibytes] = (await lab.sh("cp", runSender)).split(" ").map(Number);
  record("the sender, to S3", { seconds, peakMiB: Math.ceil(kibibytes / 1024) });

  const name = (await store.objects()).at(-1);
  await lab.reinstall("cp");
  rmSync(lab.knownHostsFile);
  await measure("restore, from S3", "restore", name, "--identity", identityFile, "--yes");
  const found = Number(await lab.sh("cp", count));
  if (found !== values) throw new Error(`${found} of ${values} values came back`);
  console.table(results);
} finally {
  await store?.stop();
  await lab.close();
}
