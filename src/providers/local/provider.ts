import type { Cluster, Endpoint, Pool } from "../../spec/cluster.ts";
import type { Machine, Machines } from "../machine.ts";
import type { HostImage } from "./disk.ts";
import type { GuestImage } from "./guest-disk.ts";
import type { LocalHosts } from "./local-hosts.ts";

const kindOf = (vm: boolean): string => (vm ? "a virtual machine" : "a container");

/** The machines of the file's `local` pools, named `<pool>-1` and on. */
export function localMachines(
  hosts: Pick<LocalHosts, "list" | "boot" | "delete" | "deleteAll">,
  pools: readonly Pool[],
  image: (vm: boolean) => Promise<HostImage | GuestImage>,
  gateway?: Endpoint,
): Machines {
  const routeOut = pools.some(({ local }) => local?.routeOut);
  const wanted = pools.flatMap(({ name: pool, local }) =>
    Array.from({ length: local?.count ?? 0 }, (_, index) => ({ pool, name: `${pool}-${index + 1}` })),
  );
  const wantsVm = (pool: string): boolean => pools.some(({ name, local }) => name === pool && local?.vm);
  const obstacleFor = (name: string, pool: string, vm: boolean): string | undefined =>
    vm === wantsVm(pool) || !wanted.some((host) => host.name === name)
      ? undefined
      : `${name} is ${kindOf(vm)}, and cannot become ${kindOf(!vm)}; put local.vm of the pool ${pool} back, and add a pool with another name`;
  return {
    async list() {
      const existing = (await hosts.list()).map(({ name, pool, address, ssh, running, vm = false }): Machine => ({
        name,
        pool,
        address,
        ssh,
        state: running ? "running" : "stopped",
        obstacle: obstacleFor(name, pool, vm),
      }));
      const absent = (name: string, pool: string): Machine => ({ name, pool, address: name, ssh: {}, state: "absent" });
      return [
        ...wanted.map(({ name, pool }) => existing.find((machine) => machine.name === name) ?? absent(name, pool)),
        ...existing
          .filter((machine) => !wanted.some(({ name }) => name === machine.name))
          .map((machine) => ({ ...machine, surplus: true })),
      ];
    },
    start: ({ name, address, pool }) =>
      hosts.boot(name ?? address, { pool, routeOut, gateway, image: () => image(wantsVm(pool)) }),
    delete: (name) => hosts.delete(name),
    deleteAll: () => hosts.deleteAll(),
  };
}

export const isLocal = ({ pools }: Cluster): boolean => pools.some(({ local }) => local !== undefined);
