import { KeeladmError } from "../errors.ts";
import { script, type Host } from "../host/host.ts";
import { lines, run } from "../host/run.ts";
import { ConnectionError } from "../host/ssh-errors.ts";
import { runKubeadm, type KubeadmOptions } from "./kubeadm-run.ts";
import { nodePaths } from "./paths.ts";

const missingScript = `
systemctl start containerd
wanted=$(kubeadm config images list --config ${nodePaths.kubeadmConfig})
grep -vxF -f <(ctr --namespace k8s.io images list --quiet) <<<"$wanted" || true`;

/** `kubeadm config images pull` always asks the registry, which a host that has its images may be unable to reach. */
export async function pullMissingImages(host: Host, options: KubeadmOptions): Promise<void> {
  const missing = lines(await run(host, script(missingScript)));
  if (missing.length === 0) return;
  await runKubeadm(host, ["config", "images", "pull", `--config=${nodePaths.kubeadmConfig}`], options).catch(
    (cause: unknown) => {
      if (!(cause instanceof KeeladmError) || cause instanceof ConnectionError) throw cause;
      throw new KeeladmError(`it lacks ${missing.join(", ")}, and ${cause.message}`, { cause });
    },
  );
}
