import { KeeladmError, messageOf, RefusedError, UsageError } from "../errors.ts";
import type { Cluster, Pool } from "../spec/cluster.ts";
import { awaitLogin, machineNames, type Connect, type Machine, type Machines } from "./machine.ts";

export interface ProviderContext {
  readonly clusterName: string;
  readonly signal: AbortSignal;
}

export interface MachineRequest {
  /** Also the node's name. */
  readonly name: string;
  readonly pool: string;
  /** The pool's `provider.settings`. */
  readonly settings: Readonly<Record<string, unknown>>;
  /** To be kept with the machine, and given back by `list`. */
  readonly clusterUid: string;
}

export interface ProvidedMachine {
  readonly name: string;
  readonly pool: string;
  /** Where SSH reaches it. */
  readonly address: string;
  readonly privateAddress?: string | undefined;
  /** Its public host key, in place of known hosts. */
  readonly hostKey?: string | undefined;
  readonly providerID?: string | undefined;
  readonly clusterUid?: string | undefined;
}

/** What a Cluster API or OpenShift Machine says of the way to its host. */
export interface MachineLogin {
  readonly address?: string | undefined;
  readonly user?: string | undefined;
}

/** A source of machines of your own, for pools that name it. */
export interface MachineProvider {
  /** Every machine that it has made for this cluster, and no other. */
  list(context: ProviderContext): Promise<readonly ProvidedMachine[]>;
  /** Returns once `list` shows the machine. keeladm then waits for SSH. */
  create(request: MachineRequest, context: ProviderContext): Promise<void>;
  delete(machine: ProvidedMachine, context: ProviderContext): Promise<void>;
  /** For `machineAddress` and `machineKubeconfig`. Without an address here, that of the Machine's status is taken. */
  readMachine?(machine: Readonly<Record<string, unknown>>): MachineLogin;
}

export type Providers = Readonly<Record<string, MachineProvider>>;

/** One for each provider that the file names. */
export function providedMachines(
  cluster: Cluster,
  providers: Providers,
  connect: Connect,
  signal: AbortSignal,
): Machines[] {
  return [...new Set(cluster.pools.flatMap(({ provider }) => provider?.name ?? []))].map((name) => {
    if (Object.hasOwn(providers, name))
      return machinesOf(name, providers[name] as MachineProvider, cluster, connect, signal);
    throw new UsageError(`no machine provider is registered as ${name}`, {
      hint: "A program passes its own to the library, as options.providers.",
    });
  });
}

function machinesOf(
  providerName: string,
  provider: MachineProvider,
  cluster: Cluster,
  connect: Connect,
  signal: AbortSignal,
): Machines {
  const context = { clusterName: cluster.name, signal };
  const pools = cluster.pools.filter((pool) => pool.provider?.name === providerName);
  const poolOf = (name: string): Pool | undefined => pools.find((pool) => pool.name === name);
  const blaming = <T>(work: Promise<T>): Promise<T> =>
    work.catch((cause: unknown) => {
      throw new KeeladmError(`the provider ${providerName}: ${messageOf(cause)}`, { cause });
    });
  const existing = (): Promise<readonly ProvidedMachine[]> => blaming(provider.list(context));
  const running = ({
    name,
    pool,
    address,
    privateAddress,
    hostKey,
    providerID,
    clusterUid,
  }: ProvidedMachine): Machine => ({
    name,
    pool,
    address,
    privateAddress,
    providerID,
    clusterUid,
    ssh: { ...(poolOf(pool) ?? cluster).ssh, ...(hostKey && { hostKey: hostKey.split(" ", 2).join(" ").trim() }) },
    state: "running",
    provider: providerName,
  });
  const deleteWhere = async (chosen: (machine: ProvidedMachine) => boolean): Promise<void> => {
    for (const machine of (await existing()).filter(chosen)) await blaming(provider.delete(machine, context));
  };
  const create = async (request: MachineRequest): Promise<ProvidedMachine> => {
    await blaming(provider.create(request, context));
    const listed = await existing();
    if (listed.some(({ clusterUid = request.clusterUid }) => clusterUid !== request.clusterUid))
      throw new RefusedError(`another run has just begun to create ${cluster.name} with the provider ${providerName}`);
    const made = listed.find(({ name }) => name === request.name);
    if (!made) throw new KeeladmError(`the provider ${providerName} does not list the machine that it has just made`);
    return made;
  };
  // Two runs that begin one cluster at once ask for the same machine first, and only the one that gets it goes on.
  let [isNew, first]: [boolean, Promise<ProvidedMachine> | undefined] = [false, undefined];
  return {
    async list() {
      const found = new Map((await existing()).map((machine) => [machine.name, running(machine)]));
      isNew = found.size === 0;
      const wanted = pools.flatMap((pool) =>
        machineNames(cluster.name, pool.name, pool.provider?.count).map((name): Machine => {
          const machine = found.get(name);
          found.delete(name);
          return machine ?? { name, pool: pool.name, address: name, ssh: {}, state: "absent", provider: providerName };
        }),
      );
      return [...wanted, ...[...found.values()].map((machine) => ({ ...machine, surplus: true }))];
    },
    async start({ name = "", pool }, clusterUid) {
      if (first) await first;
      const making = create({ name, pool, settings: poolOf(pool)?.provider?.settings ?? {}, clusterUid });
      if (isNew) first ??= making;
      const { address, ssh } = running(await making);
      await awaitLogin(connect, [{ address, ssh }], signal);
    },
    delete: (name) => deleteWhere((machine) => machine.name === name),
    deleteAll: () => deleteWhere(() => true),
  };
}
