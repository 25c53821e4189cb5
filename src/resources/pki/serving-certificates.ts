// An API server may check the kubelets' certificates only once each kubelet has one from the cluster's CA.
import { dialFrom } from "../../clients/host/tunnel.ts";
import { asObstacle, hasStatus, HttpClient, using } from "../../clients/http.ts";
import { inCluster } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError } from "../../errors.ts";
import { ports } from "../../kubeadm/paths.ts";
import { verifiesKubelets } from "../../kubeadm/safeguards.ts";
import { findKeyHolder, runningConfigurations, type ClusterState } from "../../state/cluster-state.ts";
import { isReady } from "../../state/observed.ts";
import { TimeoutError, waitUntilClear } from "../../wait.ts";

/** Whether the file newly asks for the check, so that the control planes must wait for the kubelets. */
export function awaitsKubelets(state: ClusterState): boolean {
  return verifiesKubelets(state.configuration) && !runningConfigurations(state).every(verifiesKubelets);
}

interface Check {
  /** The control plane that dials them. */
  readonly via: string;
  readonly ca: string;
  readonly kubelets: readonly { readonly name: string; readonly address: string }[];
}

const checkKubelets = inCluster<Check>("check-kubelet-certificates", async ({ via, ca, kubelets }, context) => {
  const host = await context.hostOf(via);
  for (const { name, address } of kubelets) {
    const ask = (http: HttpClient): Promise<string | undefined> =>
      http.text({ path: "/healthz" }).then(
        () => undefined,
        // It wants a login, and so the handshake has succeeded.
        (error: unknown) => (hasStatus(error, 401, 403) ? undefined : asObstacle(error)),
      );
    const dial = (): ReturnType<typeof dialFrom> => dialFrom(host, address, ports.kubelet);
    await waitUntilClear(() => using(new HttpClient("its kubelet", dial, { ca, host: address }), ask), {
      ...context.timeout,
      what: `${name} to serve with a certificate from the cluster's CA`,
      intervalMs: 1000,
    }).catch((error: unknown) => {
      if (!(error instanceof TimeoutError)) throw error;
      throw new KeeladmError(error.message, {
        hint: "See `kubectl get csr`. On a node that is not in the file, run `kubeadm upgrade node` and restart the kubelet.",
      });
    });
  }
});

/** It asks every Ready node, since some may have joined by plain kubeadm. */
export const servingCertificates: Resource = {
  name: "kubelet",
  diff(state) {
    if (!awaitsKubelets(state)) return {};
    const check = {
      via: findKeyHolder(state)?.name ?? "",
      ca: state.authority ?? "",
      kubelets: (state.api?.nodes ?? [])
        .filter(isReady)
        .flatMap(({ name, address }) => (address ? { name, address } : [])),
    };
    const reason = "the API server is about to accept only certificates from the cluster's CA";
    return { changes: [checkKubelets(undefined, check, { reason, once: true })] };
  },
};
