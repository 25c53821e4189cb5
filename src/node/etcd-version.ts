import { script, type Host } from "../clients/host/host.ts";
import { exclusively } from "../clients/host/lock.ts";
import { run } from "../clients/host/run.ts";
import { KeeladmError } from "../errors.ts";
import { kubeadmPaths, manifestPath } from "../kubeadm/paths.ts";
import { nodePaths } from "./paths.ts";

// A new minor version of etcd changes its data, and the old one may then refuse it. The data cannot go back either: the
// member may have acknowledged writes since. So once the newer etcd has opened the data, it stays.

const [fallback, newer] = [`${nodePaths.previous}/manifests/etcd.yaml`, `${nodePaths.previous}/newer-etcd.yaml`];

/** As 3.6 would be 3006. `undefined` for an image whose tag does not say. */
export function etcdMinorIn(manifest: string): number | undefined {
  const [, major, minor] = /^\s*(?:- )?image: ["']?[^\s@]*:v?(\d+)\.(\d+)\./m.exec(manifest) ?? [];
  return minor === undefined ? undefined : Number(major) * 1000 + Number(minor);
}

async function stepBetween(host: Host, from: string, to: string): Promise<number> {
  const read = async (path: string): Promise<number> =>
    etcdMinorIn(await run(host, script(`\n[[ ! -e $1 ]] || cat "$1"`, path))) ?? Number.NaN;
  const [before, after] = await Promise.all([read(from), read(to)]);
  return after - before || 0;
}

const hasOpenedData = `${kubeadmPaths.etcdData}/member/snap/db -nt ${newer}`;

// Prints the manifest of the etcd that the data is for.
const ownerScript = `
if [[ -e ${newer} && ! ${hasOpenedData} ]]; then echo ${fallback}; else echo ${manifestPath("etcd")}; fi`;

export async function refuseOlderEtcd(host: Host, folder: string): Promise<void> {
  const owner = (await run(host, script(ownerScript))).trim();
  if ((await stepBetween(host, owner, `${folder}/etcd.yaml`)) < 0)
    throw new KeeladmError("etcd cannot go down a minor version, since the older one may refuse the data", {
      hint: "Name the version that runs, or restore a backup that was taken on the older one.",
    });
}

const keepScript = `
if [[ -e ${newer} && ${hasOpenedData} ]]; then cp ${newer} ${fallback} && echo kept; fi`;

/** Makes the newer etcd what an undo goes back to, if it has opened the data. Returns whether it has. */
export async function keepNewerEtcd(host: Host): Promise<boolean> {
  return (await run(host, exclusively(script(keepScript)))) !== "";
}

/** While etcd is stopped, so that only the newer one can write to the data after this. */
export async function noteNewerEtcd(host: Host, folder: string): Promise<void> {
  await keepNewerEtcd(host);
  const next = `${folder}/etcd.yaml`;
  const isNewer = (await stepBetween(host, fallback, next)) > 0;
  await run(host, exclusively(isNewer ? script(`\ncp "$1" ${newer} && sync ${newer}`, next) : ["rm", "-f", newer]));
}
