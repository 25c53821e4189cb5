// A CronJob renews the certificates and takes the snapshots. It alone has a token of the hosting cluster, and serves nothing.
import { sha256 } from "../../../clients/host/files.ts";
import type { Manifest } from "../../../clients/kube/objects.ts";
import { rbac } from "../../../clients/kube/rbac.ts";
import { labelsOf, nameIn, objectIn, type Place } from "../../../state/hosted/place.ts";
import { storeName } from "../../../state/hosted/store.ts";
import { snapshotsName } from "../../backups/hosted-report.ts";
import type { HostedState } from "../hosted-state.ts";
import { pkiName } from "../pki/derive.ts";
import { programPaths, type UpkeepSettings } from "../programs.ts";
import { claimSpecOf, nodeContainer, podsOf } from "./pod.ts";

export const upkeepName = (place: Place): string => nameIn(place, "upkeep");

/** Four times in each period, so that a failure is tried again in good time, and at least hourly. Each cluster has its own minute. */
export function scheduleOf({ cluster, namespace }: Place, everySeconds: number): string {
  const minutes = Math.max(1, Math.floor(everySeconds / 240));
  const own = Number.parseInt(sha256(`${namespace}/${cluster}`).slice(0, 6), 16);
  return minutes < 60 ? `${own % minutes}-59/${minutes} * * * *` : `${own % 60} * * * *`;
}

/** `sender` is the text of the settings for S3, if backups go there. */
export function upkeepObjects(state: HostedState, program: string, sender: string | undefined): Manifest[] {
  const { place, cluster } = state;
  const [name, snapshots, { keep, every }] = [upkeepName(place), snapshotsName(place), cluster.backups];
  const settings: UpkeepSettings = { place, keep, every };
  const { template, mounted } = podsOf(state, "upkeep", {
    volumes: [{ name: "snapshots", persistentVolumeClaim: { claimName: snapshots } }],
    fields: { serviceAccountName: name, automountServiceAccountToken: true, restartPolicy: "Never" },
    containers: [
      {
        name: "upkeep",
        ...nodeContainer(state, program, settings),
        files: sender === undefined ? [] : [{ path: programPaths.sender, content: sender }],
        mounts: { snapshots: programPaths.volume },
      },
    ],
  });
  const may = (resource: string, object: string, ...verbs: string[]): object => ({
    apiGroups: [""],
    resources: [resource],
    resourceNames: [object],
    verbs: ["get", ...verbs],
  });
  const rules = [
    may("secrets", storeName(place)),
    may("secrets", pkiName(place), "update"),
    may("configmaps", snapshots, "patch"),
  ];
  const account = objectIn(place, "ServiceAccount", name);
  return [
    ...mounted,
    account,
    ...rbac(account.metadata, rules, [{ kind: "ServiceAccount", name, namespace: place.namespace }]),
    objectIn(place, "ConfigMap", snapshots),
    objectIn(place, "PersistentVolumeClaim", snapshots, { spec: claimSpecOf(state) }),
    objectIn(place, "CronJob", name, {
      spec: {
        schedule: scheduleOf(place, every),
        suspend: false,
        concurrencyPolicy: "Forbid",
        startingDeadlineSeconds: 600,
        successfulJobsHistoryLimit: 0,
        failedJobsHistoryLimit: 1,
        jobTemplate: {
          metadata: { labels: labelsOf(place) },
          spec: { backoffLimit: 0, activeDeadlineSeconds: 6 * 3600, template },
        },
      },
    }),
  ];
}
