import type { HostingCluster } from "../../engine/control-plane.ts";
import { messageOf } from "../../errors.ts";
import { listHosted } from "../../state/hosted/hosting.ts";
import type { HostedPod } from "../../state/hosted/pods.ts";
import { withoutAuditEvents } from "./await-pods.ts";

interface Event {
  readonly involvedObject: { readonly kind: string; readonly name: string };
  readonly lastTimestamp?: string;
  readonly reason?: string;
  readonly message?: string;
}

/** For `diagnose`, by the names of its files. It holds no Secret, no ConfigMap, no audit event, and nothing of a cluster that shares the namespace. */
export async function hostedEvidence(
  hosting: HostingCluster,
  pods: readonly HostedPod[],
): Promise<Map<string, string>> {
  const [{ api, place }, files] = [hosting, new Map<string, string>()];
  const names = new Set(pods.map(({ name }) => name));
  for (const kind of ["StatefulSet", "Deployment", "CronJob", "PersistentVolumeClaim", "Service"] as const) {
    const objects = await listHosted(api, place, kind);
    for (const { metadata } of objects) names.add(metadata.name);
    const brief = objects.map(({ metadata: { name }, spec, status }) => ({ name, spec, status }));
    files.set(`${kind}.json`, JSON.stringify(brief, null, 2));
  }
  files.set("pods.json", JSON.stringify(pods, null, 2));
  const line = ({ involvedObject: { kind, name }, lastTimestamp, reason, message }: Event): string =>
    names.has(name) ? `${lastTimestamp} ${kind} ${name}: ${reason}: ${message}\n` : "";
  const events = api.list(`/api/v1/namespaces/${place.namespace}/events`, line);
  files.set("events.txt", await events.then(({ items }) => items.join(""), messageOf));
  for (const { name, containers, crashing } of pods) {
    const read = (container: string, previous: boolean): Promise<string> =>
      hosting.log(name, container, { lines: 5000, previous }).then(withoutAuditEvents, messageOf);
    for (const container of containers) files.set(`${name}.${container}.log`, await read(container, false));
    if (crashing) files.set(`${name}.${crashing}.previous.log`, await read(crashing, true));
  }
  return files;
}
