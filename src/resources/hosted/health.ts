import { expiryOf } from "../../clients/kube/certificates.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import type { Problem } from "../../state/problem.ts";
import { upkeepReportOf } from "../backups/hosted-report.ts";
import { hostedStateOf } from "./hosted-state.ts";
import { expiriesIn } from "./pki/derive.ts";
import { recipeOf } from "./pki/recipe.ts";
import { certificateFilesOf } from "./pki/resource.ts";

export interface HostedStatus {
  readonly namespace: string;
  readonly pods: readonly {
    readonly name: string;
    readonly ready: boolean;
    /** Of the hosting cluster. `null` until it has been scheduled. */
    readonly node: string | null;
    /** The tag of its component's image. */
    readonly version: string;
  }[];
  /** Until the first of its certificates expires. */
  readonly certificateDaysLeft: number;
}

const parts = ["etcd", "api", "controllers"] as const;

/** By their names in `certs check`, each with its end in milliseconds since 1970. */
export function hostedExpiries(observed: ClusterState): [name: string, expiresAt: number][] {
  const state = hostedStateOf(observed);
  if (!state?.hosting.store) return [];
  const authorities = ["ca", "etcd/ca", "front-proxy-ca"].map((name): [string, number] => [
    name,
    expiryOf(state.keys[`${name}.crt`] ?? ""),
  ]);
  return [...expiriesIn(certificateFilesOf(state), recipeOf(state)), ...authorities].map(([name, time]) => [
    name.replace("/", "-"),
    time,
  ]);
}

/** `hosted` is `null` unless a hosted control plane exists. */
export function hostedHealth(observed: ClusterState): { hosted: HostedStatus | null; problems: Problem[] } {
  const state = hostedStateOf(observed);
  if (!state?.hosting.store) return { hosted: null, problems: [] };
  const { hosting, hosted, place, record } = state;
  const pods = parts.flatMap((part) => hosting.pods.filter((pod) => pod.part === part && pod.phase !== "Failed"));
  const lacking = parts.flatMap((part) => {
    const own = pods.filter((pod) => pod.part === part);
    const [ready, unready] = [own.filter(({ notReady }) => !notReady).length, own.find(({ notReady }) => notReady)];
    const message = `${ready} of its ${hosted.replicas} pods are ready${unready ? `; ${unready.name}: ${unready.notReady}` : ""}`;
    return ready < hosted.replicas ? [{ host: `${place.cluster}-${part}`, message }] : [];
  });
  const { failure } = upkeepReportOf(hosting);
  const expiry = Math.min(...hostedExpiries(state).map(([, time]) => time));
  return {
    hosted: {
      namespace: place.namespace,
      pods: pods.map(({ name, notReady, node = null, image }) => ({
        name,
        ready: !notReady,
        node,
        version: image.replace(/.*:v?/, ""),
      })),
      certificateDaysLeft: Math.floor((expiry - hosting.time) / 86_400_000),
    },
    problems: [
      ...lacking,
      ...(record.gateway ? [] : [{ message: "the gateway has not accepted its routes", hint: "Run `keeladm apply`." }]),
      ...(failure ? [{ message: `its last upkeep failed: ${failure}` }] : []),
    ],
  };
}
