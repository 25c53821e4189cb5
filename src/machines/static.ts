import type { Pool } from "../spec/cluster.ts";
import type { Machine, MachineProvider } from "./provider.ts";

/** The servers that the file lists. keeladm neither makes nor deletes them. */
export function listedMachines(pools: readonly Pool[]): MachineProvider {
  const machines = pools.flatMap(({ name, hosts = [] }) =>
    hosts.map((host): Machine => ({ ...host, pool: name, state: "running" })),
  );
  return { list: async () => machines, start: async () => {}, delete: async () => {} };
}
