import type { KubeClient } from "../clients/kube/client.ts";
import { withConnection, type ConnectOptions } from "../clients/kube/connect.ts";
import { defaultInitImage } from "./added-containers.ts";
import { readPodPrograms } from "./built-files.ts";
import { checkImage } from "./check-names.ts";
import { installWebhook, uninstallWebhook, type Installed, type InstallFakeTimeOptions } from "./install.ts";
import { moveClock, setClock, unsetClock, type ChangeOptions, type ClockChange } from "./namespace-clock.ts";
import { createFakeTimePlugin } from "./plugin.ts";
import { readStatus, type FakeTimeStatus } from "./status.ts";
import type { AdmissionPlugin } from "./webhook/plugin.ts";

/** The cluster, found as kubectl finds it. */
export type FakeTimeOptions = ConnectOptions;

const connected = <T>(options: FakeTimeOptions, work: (client: KubeClient, signal: AbortSignal) => Promise<T>) =>
  withConnection(options, (client) => work(client, options.signal ?? new AbortController().signal));

export const installFakeTime = (options: FakeTimeOptions & InstallFakeTimeOptions = {}): Promise<Installed> =>
  connected(options, (client, signal) => installWebhook(client, options, signal));

export const uninstallFakeTime = (
  options: FakeTimeOptions & Pick<InstallFakeTimeOptions, "wait"> = {},
): Promise<{ removed: boolean }> => connected(options, (client, signal) => uninstallWebhook(client, options, signal));

export const setFakeTime = (
  namespace: string,
  time: string,
  options: FakeTimeOptions & ChangeOptions = {},
): Promise<ClockChange> => connected(options, (client, signal) => setClock(client, namespace, time, options, signal));

export const advanceFakeTime = (
  namespace: string,
  offset: string,
  options: FakeTimeOptions & ChangeOptions = {},
): Promise<ClockChange> =>
  connected(options, (client, signal) => moveClock(client, namespace, offset, options, signal));

export const unsetFakeTime = (namespace: string, options: FakeTimeOptions = {}): Promise<ClockChange> =>
  connected(options, (client, signal) => unsetClock(client, namespace, signal));

export const fakeTimeStatus = (
  options: FakeTimeOptions & { readonly namespace?: string | undefined } = {},
): Promise<FakeTimeStatus> => connected(options, (client) => readStatus(client, options.namespace));

/** For a server of your own. It acts on pods' annotations, and knows nothing of namespaces' clocks. */
export function fakeTimePlugin(options: { readonly initImage?: string | undefined } = {}): AdmissionPlugin {
  checkImage(options.initImage);
  return createFakeTimePlugin({ initImage: options.initImage ?? defaultInitImage, programs: readPodPrograms() });
}
