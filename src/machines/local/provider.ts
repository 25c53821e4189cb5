import type { Pool } from "../../spec/cluster.ts";
import type { Machine, Machines } from "../machine.ts";
import type { HostImage } from "./disk.ts";
import type { LocalHosts } from "./local-hosts.ts";

/** The machines of the file's `local` pools, named `<pool>-1` and on. */
export function localMachines(hosts: LocalHosts, pools: readonly Pool[], image: () => Promise<HostImage>): Machines {
  const routeOut = pools.some(({ local }) => local?.routeOut);
  const wanted = pools.flatMap(({ name: pool, local }) =>
    Array.from({ length: local?.count ?? 0 }, (_, index) => ({ pool, name: `${pool}-${index + 1}` })),
  );
  return {
    async list() {
      const existing = (await hosts.list()).map(({ name, pool, address, ssh, running }): Machine => ({
        name,
        pool,
        address,
        ssh,
        state: running ? "running" : "stopped",
      }));
      const absent = (name: string, pool: string): Machine => ({ name, pool, address: name, ssh: {}, state: "absent" });
      return [
        ...wanted.map(({ name, pool }) => existing.find((machine) => machine.name === name) ?? absent(name, pool)),
        ...existing
          .filter((machine) => !wanted.some(({ name }) => name === machine.name))
          .map((machine) => ({ ...machine, surplus: true })),
      ];
    },
    start: ({ name, address, pool }) => hosts.boot(name ?? address, { pool, routeOut, image }),
    delete: (name) => hosts.delete(name),
  };
}
