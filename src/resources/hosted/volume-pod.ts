// A volume can be read or written only from a pod. This one serves it to keeladm for as long as that takes.
import { once } from "node:events";
import { request, type IncomingMessage } from "node:http";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { sha256 } from "../../clients/host/files.ts";
import { asObstacle, HttpError } from "../../clients/http.ts";
import { pathOf, type Manifest } from "../../clients/kube/objects.ts";
import { hostingOf } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { nameIn, objectIn } from "../../state/hosted/place.ts";
import { waitUntilClear, type Timeout } from "../../wait.ts";
import { snapshotsName, type hostedSnapshots } from "../backups/hosted-report.ts";
import type { BackupSource } from "../recovery/backup-file.ts";
import { awaitPods, describeUnready } from "./await-pods.ts";
import { applyAll } from "./deploy.ts";
import type { HostedState } from "./hosted-state.ts";
import { nodeContainer, podsOf } from "./objects/pod.ts";
import type { DesiredHosting } from "./objects/wanted.ts";
import { programPaths, volumePort } from "./programs.ts";

/** The pod comes last. It ends by itself, should the run that made it be killed. */
export function volumePodObjects(
  state: HostedState,
  { hostedPrograms }: DesiredHosting,
  claimName: string,
): Manifest[] {
  const { template, mounted } = podsOf(state, "volume", {
    mustSpread: true,
    volumes: [
      { name: "data", persistentVolumeClaim: { claimName } },
      { name: "scratch", emptyDir: {} },
    ],
    fields: { restartPolicy: "Never", terminationGracePeriodSeconds: 1, activeDeadlineSeconds: 6 * 3600 },
    containers: [
      {
        name: "volume",
        ...nodeContainer(state, hostedPrograms?.upkeep ?? "", {}, "volume"),
        mounts: { data: programPaths.volume, scratch: "/tmp" },
      },
    ],
  });
  const pod = objectIn(state.place, "Pod", nameIn(state.place, `volume-${sha256(claimName).slice(0, 8)}`), {
    spec: template.spec,
  });
  return [...mounted, { ...pod, metadata: { ...pod.metadata, ...template.metadata } as Manifest["metadata"] }];
}

/** Asks the pod's program, and returns its answer as it arrives. */
export type AskPod = (method: string, path: string, body?: Readable) => Promise<IncomingMessage>;

export interface OpenVolume {
  readonly ask: AskPod;
  readonly architecture: string;
  readonly close: () => Promise<void>;
}

/** `objects` are the pod's. */
export async function openVolume(
  hosting: HostingCluster,
  objects: readonly Manifest[],
  timeout: Timeout,
): Promise<OpenVolume> {
  const [pod] = objects.slice(-1) as [Manifest];
  const { name } = pod.metadata;
  const remove = async (): Promise<void> => {
    await hosting.api.delete(pathOf(pod));
    const left = async (): Promise<string | undefined> =>
      (await hosting.api.get(pathOf(pod))) ? "it has not stopped" : undefined;
    await waitUntilClear(left, { ...timeout, what: `the pod ${name} to go` });
  };
  const ask: AskPod = async (method, path, body) => {
    const socket = await hosting.dial(name, volumePort);
    const outgoing = request({ method, path, createConnection: () => socket, signal: timeout.signal });
    const [[response]] = (await Promise.all([
      once(outgoing, "response"),
      body ? pipeline(body, outgoing) : outgoing.end(),
    ]).catch((error: unknown) => {
      throw new HttpError(`the pod ${name} did not answer: ${messageOf(error)}`);
    })) as [[IncomingMessage], unknown];
    if (response.statusCode === 200) return response;
    throw new KeeladmError(`in the pod ${name}: ${await text(response)}`);
  };

  await remove();
  try {
    await applyAll(hosting, objects.slice(0, -1));
    await hosting.api.apply(pod);
    let architecture = "";
    await awaitPods(hosting, "volume", {
      ...timeout,
      what: `the pod ${name}`,
      obstacle(pods) {
        const found = pods.find((each) => each.name === name);
        if (!found?.runs) return found ? describeUnready(found) : "it is gone";
        return ask("GET", "/architecture").then(async (answer) => void (architecture = await text(answer)), asObstacle);
      },
    });
    return { ask, architecture, close: remove };
  } catch (error) {
    await remove().catch(() => {});
    throw error;
  }
}

/** One of those that the upkeep has taken. */
export function snapshotOnVolume(
  state: HostedState,
  desired: DesiredHosting,
  { name, file, bytes }: ReturnType<typeof hostedSnapshots>[number],
  context: ChangeContext,
): BackupSource {
  async function* open(): AsyncGenerator<Uint8Array> {
    const objects = volumePodObjects(state, desired, snapshotsName(state.place));
    const volume = await openVolume(await hostingOf(context), objects, context.timeout);
    try {
      yield* await volume.ask("GET", `/snapshot?name=${encodeURIComponent(file)}`);
    } finally {
      await volume.close();
    }
  }
  return { name, bytes, open };
}
