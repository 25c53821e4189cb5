import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { components, kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths, units } from "../../node/paths.ts";

const manifestsIn = (folder: string): string => `${folder}/{${components.join(",")}}.yaml`;

// The kubelet goes too, or it would register with the cluster that has taken this one's place. The second round ends
// what it was starting at that moment. The agent may be what runs this, so it is last.
const fenceScript = `
install -d -m 700 ${nodePaths.fenced}
for path in ${manifestsIn(kubeadmPaths.manifests)}; do [[ ! -e $path ]] || mv "$path" ${nodePaths.fenced}/; done
for unit in kubelet ${units.virtualIp} ${units.snapshots}; do systemctl disable --quiet --now $unit 2>/dev/null || true; done
systemctl start containerd
for pause in 0 1; do
  sleep $pause
  for name in ${components.toReversed().join(" ")}; do
    filter="labels.\\"io.kubernetes.pod.namespace\\"==kube-system,labels.\\"io.kubernetes.container.name\\"==$name"
    for id in $(ctr --namespace k8s.io containers list --quiet "$filter"); do
      ctr --namespace k8s.io tasks kill --signal KILL "$id" 2>/dev/null || true
    done
  done
done
systemctl disable --quiet --now --no-block ${units.agent}`;

/** Stops a control plane from serving, now and after a reboot. Its data, snapshots and keys stay where they are. */
export async function fence(host: Host): Promise<void> {
  await run(host, exclusively(script(fenceScript)));
}

const liftScript = `
for path in ${manifestsIn(nodePaths.fenced)}; do [[ ! -e $path ]] || mv "$path" ${kubeadmPaths.manifests}/; done
rm -rf ${nodePaths.fenced}`;

/** Puts the manifests back. Nothing runs until the kubelet is started. */
export async function liftFence(host: Host): Promise<void> {
  await run(host, exclusively(script(liftScript)));
}
