import type { Pool } from "../spec/cluster.ts";
import type { Machine, Machines } from "./machine.ts";

/** The servers that the file lists. keeladm neither makes nor deletes them. */
export function listedMachines(pools: readonly Pool[]): Machines {
  const machines = pools.flatMap(({ name, hosts = [] }) =>
    hosts.map((host): Machine => ({ ...host, pool: name, state: "running" })),
  );
  return { list: async () => machines, start: async () => {}, delete: async () => {} };
}
