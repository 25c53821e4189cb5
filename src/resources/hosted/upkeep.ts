// Running the upkeep out of its turn.
import { sha256 } from "../../clients/host/files.ts";
import type { KubeObject } from "../../clients/kube/objects.ts";
import { inHosting } from "../../engine/change.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError } from "../../errors.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { pathIn } from "../../state/hosted/place.ts";
import type { Timeout } from "../../wait.ts";
import { upkeepReportOf } from "../backups/hosted-report.ts";
import { awaitPods, describeUnready, lastWords } from "./await-pods.ts";
import { hostedResource } from "./hosted-state.ts";
import { upkeepName } from "./objects/upkeep.ts";
import { senderSettingsOf, type DesiredHosting } from "./objects/wanted.ts";
import type { UpkeepTask } from "./programs.ts";

interface CronJob {
  readonly spec: {
    readonly jobTemplate: {
      readonly metadata: object;
      readonly spec: { readonly template: { readonly spec: { readonly containers: object[] } } };
    };
  };
}

/** Runs a Job as the CronJob would, and fails with what that has said. */
export async function runUpkeep(hosting: HostingCluster, task: UpkeepTask, timeout: Timeout): Promise<void> {
  const { api, place } = hosting;
  const { jobTemplate } = (await api.send<CronJob>({ path: pathIn(place, "CronJob", upkeepName(place)) })).spec;
  Object.assign(jobTemplate.spec.template.spec.containers[0] ?? {}, { args: [task] });
  const metadata = { ...jobTemplate.metadata, generateName: `${upkeepName(place)}-` };
  // One that a killed run leaves goes by itself.
  const body = { metadata, spec: { ...jobTemplate.spec, ttlSecondsAfterFinished: 600 } };
  const job = (await api.send<KubeObject>({ method: "POST", path: pathIn(place, "Job"), body })).metadata.name;
  try {
    await awaitPods(hosting, "upkeep", {
      ...timeout,
      // A snapshot of a large store takes longer than a start does.
      seconds: 5 * timeout.seconds,
      what: `the Job ${job}`,
      async obstacle(pods) {
        const pod = pods.find(({ name }) => name.startsWith(job.slice(0, 57)));
        if (pod?.phase === "Failed") throw new KeeladmError((await lastWords(hosting, pod.name, "upkeep")).join("\n"));
        if (pod?.phase === "Succeeded") return undefined;
        return (pod && describeUnready(pod)) ?? "it has not ended";
      },
    });
  } finally {
    await api.delete(`${pathIn(place, "Job", job)}?propagationPolicy=Background`);
  }
}

export const takeSnapshot = inHosting<UpkeepTask>("take-snapshot", (hosting, task, { timeout }) =>
  runUpkeep(hosting, task, timeout),
);

export function isUpgrading({ api, hosting, configuration }: ClusterState): boolean {
  const { kubernetesVersion } = hosting?.store?.record.configuration ?? configuration;
  return api !== undefined && kubernetesVersion !== configuration.kubernetesVersion;
}

/** Nothing restarts for a new version until there is a way back. */
export const hostedUpgradeSnapshot: Resource = hostedResource("etcd", (state) => {
  const { configuration, hosting } = state;
  if (!isUpgrading(state)) return {};
  const hasBegun = hosting.pods.some(({ image }) => image.endsWith(`:${configuration.kubernetesVersion}`));
  const change = takeSnapshot(undefined, "before-upgrade", {
    subject: configuration.kubernetesVersion,
    reason: "an upgrade follows",
    once: true,
  });
  return hasBegun ? {} : { changes: [change] };
});

const configureBackups = inHosting("configure-backups", (hosting, _, { timeout }) =>
  runUpkeep(hosting, "scheduled", timeout),
);

/** The settings for S3 are tried from where they are used, which also sends the first backup. */
export const hostedBackups = (desired: DesiredHosting): Resource =>
  hostedResource("backups", (state) => {
    const settings = senderSettingsOf(state, desired);
    if (settings === undefined || upkeepReportOf(state.hosting).sender?.settingsSha256 === sha256(settings)) return {};
    return {
      changes: [configureBackups(undefined, undefined, { reason: "it is to send backups to S3, with new settings" })],
    };
  });
