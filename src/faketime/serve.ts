import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import type { KubeClient } from "../clients/kube/client.ts";
import type { ConnectOptions } from "../clients/kube/connect.ts";
import { defaultInitImage } from "./added-containers.ts";
import { readPodPrograms } from "./built-files.ts";
import { checkImage, checkLabelName } from "./check-names.ts";
import { createFakeTimePlugin } from "./plugin.ts";
import { hostOf, registration, type ServiceAddress } from "./registration.ts";
import { shareStarts, sharingSeconds, startsConfigMap, startsInCluster, startsInMemory } from "./shared-start.ts";
import { repeat } from "./webhook/repeat.ts";
import { readCertificates, serveAdmission } from "./webhook/serve.ts";

export interface ServeOptions extends ConnectOptions {
  readonly port: number;
  readonly address?: string | undefined;
  readonly tlsCert: string;
  readonly tlsKey: string;
  readonly tlsCa?: string | undefined;
  readonly register: boolean;
  readonly service: ServiceAddress;
  readonly initImage?: string | undefined;
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
  readonly log: (line: string) => void;
}

/** The webhook with certificates from files. It runs until `signal`, and then drains. */
export async function serveFakeTime(options: ServeOptions): Promise<void> {
  const { kubeconfig, context, register, service, initImage = defaultInitImage, signal, log } = options;
  checkImage(initImage);
  checkLabelName(service.name, "a Service");
  checkLabelName(service.namespace, "a namespace");
  const seconds = sharingSeconds(options.env);
  const programs = readPodPrograms();
  // It is not given the signal, since the reviews that are being drained still need it.
  const connect = async () => (await import("../clients/kube/connect.ts")).connect({ kubeconfig, context });
  const connection = register || kubeconfig || context ? await connect() : undefined;
  const client = connection?.client;
  try {
    if (seconds) await client?.apply(startsConfigMap(service.namespace));
    const starts = client ? startsInCluster(client, service.namespace) : startsInMemory();
    const sharedStart = seconds ? shareStarts(starts, seconds) : undefined;
    const plugins = [createFakeTimePlugin({ initImage, programs, client, sharedStart })];
    const server = await serveAdmission({ ...options, plugins });
    try {
      if (client && register) await keepRegistered(client, options);
      log(`Serving on port ${server.port}${client ? "" : ", with no cluster: namespaces' clocks are not read"}.`);
      if (!signal.aborted) await once(signal, "abort");
    } finally {
      await server.close();
    }
  } finally {
    connection?.close();
  }
}

/** Registers now, whatever was there before, and again whenever the CA's file changes. */
async function keepRegistered(client: KubeClient, options: ServeOptions): Promise<void> {
  const { service, tlsCert, tlsCa = tlsCert, signal, log } = options;
  if (!new X509Certificate(await readCertificates(tlsCert)).checkHost(hostOf(service), { subject: "never" }))
    log(`warning: ${tlsCert} does not name ${hostOf(service)}, so the API server will refuse it`);
  let registered: string | undefined;
  const registerIfChanged = async (): Promise<void> => {
    const trusted = await readCertificates(tlsCa);
    if (trusted === registered) return;
    await client.apply(registration(service, trusted));
    registered = trusted;
    log(`Registered ${hostOf(service)}:${service.port}.`);
  };
  await registerIfChanged();
  void repeat(registerIfChanged, 1, signal, (why) => log(`cannot register the new CA: ${why}`));
}
