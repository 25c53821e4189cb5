import { createReadStream } from "node:fs";
import { join } from "node:path";
import { nodePrograms, type PackagedKubernetes } from "../artifacts/packaged-kubernetes.ts";
import { uploadFile } from "../host/files.ts";
import { script, type Host } from "../host/host.ts";
import { exclusively } from "../host/lock.ts";
import { run } from "../host/run.ts";
import type { Role } from "../spec/cluster.ts";
import { nodePaths } from "./paths.ts";

const archives: Record<Role, readonly string[]> = {
  worker: ["catatonit", "kube-proxy"],
  "control-plane": ["catatonit", "kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler"],
};

/** Puts a version's programs and images on a host, beside those in use. Its folder appears only when all are there. */
export async function stageVersion(host: Host, role: Role, version: string, source: PackagedKubernetes): Promise<void> {
  for (const name of archives[role]) {
    await run(host, ["ctr", "--namespace", "k8s.io", "images", "import", "-"], {
      input: createReadStream(join(source.images, `${name}.tar`)),
    });
  }
  const draft = `${nodePaths.versions}/.${version}`;
  for (const name of nodePrograms) await uploadFile(host, join(source.programs, name), `${draft}/${name}`, 0o755);
  await run(host, ["mv", "-T", draft, `${nodePaths.versions}/${version}`]);
}

const installScript = `
from=${nodePaths.versions}/$1 && shift
for name; do
  target=$(command -v "$name" || echo "/usr/local/bin/$name")
  if [[ $from/$name -ef $target ]]; then continue; fi
  ln -f "$from/$name" "$target.new" 2>/dev/null || install "$from/$name" "$target.new"
  mv "$target.new" "$target"
done`;

/** Puts staged programs in the place of the installed ones. One that is running carries on until it is restarted. */
export async function installPrograms(
  host: Host,
  version: string,
  names: readonly (typeof nodePrograms)[number][],
): Promise<void> {
  await run(host, exclusively(script(installScript, version, ...names)));
}

export async function unstageVersion(host: Host, version: string): Promise<void> {
  await run(host, ["rm", "-rf", `${nodePaths.versions}/${version}`]);
}
