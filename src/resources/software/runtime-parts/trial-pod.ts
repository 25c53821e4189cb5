// containerd answers even if it can start nothing. Only a new pod shows that it, its shim, runc and the CNI plugins work.
import { randomBytes } from "node:crypto";
import { script, type Host } from "../../../clients/host/host.ts";
import { attempt, lastLines } from "../../../clients/host/run.ts";
import { shell } from "../../../clients/host/shell.ts";
import { KeeladmError } from "../../../errors.ts";
import { kubeadmPaths } from "../../../kubeadm/paths.ts";
import type { Timeout } from "../../../wait.ts";
import tryText from "./try-pod.sh";

export type TrialNetwork = "pod" | "host";

const tryScript = shell(tryText, { kubelet_config: kubeadmPaths.kubeletConfig });

/** It is a static pod, which needs neither the API nor a node that is uncordoned. */
export async function tryPod(host: Host, image: string, network: TrialNetwork, { seconds }: Timeout): Promise<void> {
  const name = `keeladm-trial-${randomBytes(4).toString("hex")}`;
  const pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace: "kube-system" },
    spec: {
      hostNetwork: network === "host",
      terminationGracePeriodSeconds: 1,
      containers: [{ name, image, imagePullPolicy: "IfNotPresent" }],
    },
  };
  const { status, stderr } = await attempt(host, script(tryScript, name, `${Math.ceil(seconds)}`), {
    input: JSON.stringify(pod),
  });
  if (status !== 0) throw new KeeladmError([`no new pod started in ${seconds} s`, ...lastLines(stderr, 2)].join("\n"));
}
