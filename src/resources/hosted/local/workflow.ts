// What a cluster on this machine needs in order to host another's control plane.
import { traefikImages } from "../../../artifacts/hosting-images.ts";
import { lines } from "../../../clients/host/run.ts";
import { asObstacle } from "../../../clients/http.ts";
import { pathOf } from "../../../clients/kube/objects.ts";
import { inCluster, onHost } from "../../../engine/change.ts";
import type { SourceRequest } from "../../../engine/context.ts";
import type { Resource, Workflow } from "../../../engine/resource.ts";
import { clusterConfiguration } from "../../../kubeadm/cluster-configuration.ts";
import { componentImage, defaultNodeImage } from "../../../kubeadm/hosted/images.ts";
import { components } from "../../../kubeadm/paths.ts";
import type { Probe } from "../../../node/probes.ts";
import type { Cluster } from "../../../spec/cluster.ts";
import { reachedNodes, type ClusterState } from "../../../state/cluster-state.ts";
import { isControlPlane } from "../../../state/observed.ts";
import { waitUntilClear } from "../../../wait.ts";
import { answeringApi } from "../../control-plane/availability.ts";
import { importImage } from "../../runtime/images.ts";
import { sourceRequestOf, usesPackages } from "../../software/supply.ts";
import { gatewayDefinitions, gatewayObjects, localGateway } from "./gateway.ts";
import { stockedVolumes } from "./volumes.ts";

declare module "../../../node/facts.ts" {
  interface Facts {
    /** Read only from a cluster that is to host another. */
    readonly presentImages?: readonly string[];
  }
}

declare module "../../../state/cluster-state.ts" {
  interface ClusterState {
    readonly gatewayServes?: boolean;
  }
}

export const imagesProbe: Probe = {
  commands: { presentImages: "ctr --namespace k8s.io images list --quiet" },
  parse: (text) => ({ presentImages: lines(text("presentImages")) }),
};

const traefikOf = (state: ClusterState): string => traefikImages[usesPackages(state) ? "packaged" : "released"];

const loadImages = onHost<readonly { name: string; source: SourceRequest }[]>(
  "load-images",
  async (host, images, { supply }) => {
    for (const { name, source } of images) await importImage(host, (await supply.source(source)).image(name));
  },
);

/** Local hosts can pull nothing. `tenants` are the hosted cluster at each version that it is to run. */
const images = (tenants: readonly Cluster[]): Resource => ({
  name: "software",
  diff: (state) => ({
    changes: reachedNodes(state).flatMap((node) => {
      const source = sourceRequestOf(state, node.facts);
      const forTenant = (tenant: Cluster): { name: string; source: SourceRequest }[] => {
        const configuration = clusterConfiguration(tenant, state.packagedImages);
        const names = [
          ...components.map((name) => componentImage(name, configuration)),
          defaultNodeImage(configuration),
        ];
        return names.map((name) => ({ name, source: { ...source, version: tenant.kubernetes.version } }));
      };
      const wanted = [
        ...(isControlPlane(node) ? [{ name: traefikOf(state), source }] : []),
        ...(node.pool.taints.length === 0 ? tenants.flatMap(forTenant) : []),
      ];
      const missing = wanted.filter(({ name }) => !node.facts.presentImages?.includes(name));
      const reason = `it lacks ${missing.map(({ name }) => name).join(", ")}`;
      return missing.length > 0 ? loadImages(node, missing, { reason }) : [];
    }),
  }),
});

type DaemonSet = { status?: { numberReady?: number } } | undefined;

const installGateway = inCluster<string>("install-gateway", async (image, { controlPlane, timeout }) => {
  const api = await controlPlane.api();
  for (const definition of gatewayDefinitions) if (!(await api.get(pathOf(definition)))) await api.apply(definition);
  const obstacle = async (): Promise<string | undefined> => {
    // A kind is served only a moment after it has been defined.
    for (const object of gatewayObjects(image)) await api.apply(object);
    return (await api.get<DaemonSet>(localGateway.daemonSet))?.status?.numberReady ? undefined : "its pod is not ready";
  };
  await waitUntilClear(() => obstacle().catch(asObstacle), { ...timeout, what: "Traefik", intervalMs: 500 });
});

const gateway: Resource = {
  name: "hosting",
  observe: async ({ api }, { controlPlane }) =>
    api
      ? {
          gatewayServes: Boolean(
            (await (await controlPlane.api()).get<DaemonSet>(localGateway.daemonSet))?.status?.numberReady,
          ),
        }
      : {},
  diff: (state) => ({
    changes: state.gatewayServes
      ? []
      : [installGateway(undefined, traefikOf(state), { reason: "it has no gateway that serves" })],
  }),
};

export const hostingWorkflow = (tenants: readonly Cluster[]): Workflow => ({
  resources: [answeringApi, [images(tenants), stockedVolumes], gateway],
});
