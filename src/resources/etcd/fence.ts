import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { components, kubeadmPaths, manifestPath } from "../../kubeadm/paths.ts";
import { nodePaths, units } from "../../node/paths.ts";
import signalFunction from "../../node/scripts/signal-containers.sh";
import fenceText from "./fence.sh";

const fenceScript = shell(
  fenceText,
  {
    fenced_dir: nodePaths.fenced,
    manifests: components.map(manifestPath),
    stopping_order: components.toReversed(),
    virtual_ip_unit: units.virtualIp,
    snapshots_unit: units.snapshots,
    agent_unit: units.agent,
  },
  signalFunction,
);

/** Stops a control plane from serving, now and after a reboot. Its data, snapshots and keys stay where they are. */
export async function fence(host: Host): Promise<void> {
  await run(host, exclusively(script(fenceScript)));
}

const liftScript = `
for path in ${nodePaths.fenced}/{${components.join(",")}}.yaml; do [[ ! -e $path ]] || mv "$path" ${kubeadmPaths.manifests}/; done
rm -rf ${nodePaths.fenced}`;

/** Puts the manifests back. Nothing runs until the kubelet is started. */
export async function liftFence(host: Host): Promise<void> {
  await run(host, exclusively(script(liftScript)));
}
