import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { proxyEnvironment } from "../../artifacts/proxy.ts";
import { writeFiles } from "../../clients/host/files.ts";
import { run as execute } from "../../clients/host/run.ts";
import { KeeladmError } from "../../errors.ts";
import type { Facts } from "../../node/facts.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { placeFiles } from "../../resources/files/placed-files.ts";
import { filesOn } from "../../resources/files/pool-contents.ts";
import { osChanges } from "../../resources/os/changes.ts";
import { configureOs } from "../../resources/os/configure.ts";
import type { PoolDocument } from "../../resources/self-join/pool-document.ts";
import { changesTo, managedFiles, unitsOf } from "../../resources/services/managed-files.ts";
import { prepareHost, type Preparation } from "../../resources/services/prepare.ts";
import { installSoftware } from "../../resources/software/install.ts";
import type { SoftwareWish } from "../../resources/software/needs.ts";
import { requireFitRuntime } from "../../resources/software/obstacles.ts";
import { addressesOf, imageNeedsOf, type PoolRun } from "./context.ts";

const provingSeconds = 3;

export async function installOwnSoftware(run: PoolRun, facts: Facts, document: PoolDocument): Promise<void> {
  const { version, packagedImages, proxy } = document;
  const wish: SoftwareWish = {
    version,
    isNew: !facts.record,
    holdsVirtualIp: false,
    usesPackages: packagedImages !== undefined,
    kubelet: document.pool.kubelet,
    cni: document.network.cni.name,
    readsRegistries: document.registries.length > 0,
    poolFiles: document.files.map(({ path }) => path),
  };
  requireFitRuntime(facts, wish);
  return installSoftware(run.host, facts, wish, {
    ...imageNeedsOf(run, document),
    environment: proxyEnvironment(proxy),
    warn: run.log,
  });
}

export async function placeOwnFiles({ host, log }: PoolRun, facts: Facts, document: PoolDocument): Promise<void> {
  const files = document.files.map(({ base64, ...entry }) => ({ ...entry, content: Buffer.from(base64, "base64") }));
  const wanted = filesOn({ files, hooks: [], proxy: document.proxy }, facts.networks, addressesOf(facts, document));
  const { written, withdrawn } = await placeFiles(host, wanted);
  for (const { path } of written) log(`wrote ${path}`);
  for (const { path } of withdrawn) log(`withdrew ${path}`);
}

const turnsSwapOff = ({ localHost }: Facts, { pool }: PoolDocument): boolean =>
  !localHost && pool.kubelet.configuration.failSwapOn !== false;

/** Nothing needs to reach a node before it has joined, and from then on its agent lets in the cluster's Nodes. */
export async function configureOwnOs({ host, log }: PoolRun, facts: Facts, document: PoolDocument): Promise<void> {
  const { os, network } = document;
  const wish = {
    os,
    cni: network.cni.name,
    podCIDRs: network.podCIDRs,
    controlPlane: false,
    virtualIps: [],
    nodes: {},
    hasJoined: facts.record !== undefined,
    turnsSwapOff: turnsSwapOff(facts, document),
  };
  const changes = [...osChanges(facts, wish)];
  for (const { says } of changes) log(says);
  await configureOs(host, facts, changes);
}

export function preparationOf({ agentSource }: PoolRun, facts: Facts, document: PoolDocument): Preparation {
  const { network } = document;
  const traits = { ...facts, role: "worker", turnsSwapOff: turnsSwapOff(facts, document) } as const;
  return {
    ...changesTo(managedFiles({ network }, traits, agentSource), facts.fileHashes),
    seed: undefined,
    podCIDRs: network.podCIDRs,
    units: unitsOf({ network }, "worker"),
    beforeStart: async () => {},
  };
}

/** Puts the old node agent back if the new one does not stay up. Otherwise this program takes the place of the old one too. */
export async function updateAgents(run: PoolRun, facts: Facts, document: PoolDocument): Promise<void> {
  const { host, signal, program } = run;
  const preparation = preparationOf(run, facts, document);
  const isStale = preparation.stale.some(({ path }) => path === nodePaths.agent);
  const old = isStale && nodePaths.agent in facts.fileHashes ? await readFile(nodePaths.agent) : undefined;
  const isStopped = [units.agent, units.balancer].some((unit) => !facts.activeUnits.includes(unit));
  if (preparation.stale.length + preparation.unwanted.length > 0 || isStopped)
    await prepareHost(host, facts, preparation);
  if (old) {
    const processId = (): Promise<string> =>
      execute(host, ["systemctl", "show", "--property=MainPID", "--value", units.agent]);
    const first = await processId();
    await sleep(provingSeconds * 1000, undefined, { signal });
    if (Number(first) === 0 || first !== (await processId())) {
      await writeFiles(host, [{ path: nodePaths.agent, content: old, mode: 0o644 }]);
      await execute(host, ["systemctl", "restart", units.agent]);
      throw new KeeladmError("the new agent did not stay up, so the old one runs again");
    }
  }
  if (program !== nodePaths.poolAgent)
    await writeFiles(host, [{ path: nodePaths.poolAgent, content: await readFile(program), mode: 0o644 }]);
}
