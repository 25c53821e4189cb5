import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { proxyEnvironment } from "../../artifacts/proxy.ts";
import { ownArchitecture, streamedFrom, type Source } from "../../artifacts/source.ts";
import { upstream } from "../../artifacts/upstream.ts";
import { writeFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { thisMachine } from "../../clients/host/this-machine.ts";
import type { Facts } from "../../node/facts.ts";
import type { KubeadmOptions } from "../../node/kubeadm-run.ts";
import { chooseAddress, secondAddressOf } from "../../node/networks.ts";
import { nodePaths } from "../../node/paths.ts";
import type { ImageNeeds } from "../../resources/runtime/images.ts";
import type { PoolDocument } from "../../resources/self-join/pool-document.ts";
import type { Log } from "../log.ts";

/** One run of the pool agent, which does on its own node what `apply` does over SSH. */
export interface PoolRun {
  readonly host: Host;
  readonly signal: AbortSignal;
  readonly log: Log;
  /** From the user data. */
  readonly pool: string;
  readonly servers: readonly URL[];
  /** The path of this program. */
  readonly program: string;
  /** The node agent, which this program carries. */
  readonly agentSource: string;
}

export const downloadsFolder = `${nodePaths.state}/downloads`;

export const kubeadmOptions = ({ log }: PoolRun): KubeadmOptions => ({ verbose: false, onLine: log });
export const readPinnedCa = (): Promise<string> => readFile(nodePaths.pinnedCa, "utf8");

export function addressesOf(facts: Facts, { network, pool }: PoolDocument): [string | undefined, string | undefined] {
  const first = facts.record?.address ?? chooseAddress(facts, network.podCIDRs, pool.nodeInterface);
  return [first, secondAddressOf(facts, network.podCIDRs, first)];
}

export function imageNeedsOf(run: PoolRun, document: PoolDocument): ImageNeeds {
  return { role: "worker", configuration: document.configuration, source: () => sourceOf(run, document) };
}

async function sourceOf({ host, signal, log }: PoolRun, document: PoolDocument): Promise<Source> {
  const { version, mirror, proxy, packagedImages } = document;
  const registries = document.registries.map(({ ca: pem, ...access }, index) => ({
    ...access,
    ca: pem === undefined ? undefined : { pem, path: join(downloadsFolder, `${index}.crt`) },
  }));
  await writeFiles(
    host,
    registries.flatMap(({ ca }) => (ca ? [{ path: ca.path, content: ca.pem }] : [])),
  );
  const downloader = {
    machine: thisMachine({ signal, env: proxyEnvironment(proxy) }),
    home: downloadsFolder,
    report: log,
    signal,
  };
  const origin = upstream(
    downloader,
    { version, architecture: ownArchitecture, mirror },
    { registries, refresh: false },
  );
  return streamedFrom({ ...origin, packagedImages });
}
