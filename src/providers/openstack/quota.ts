// How much room a project has left.
import { KeeladmError } from "../../errors.ts";
import { groupBy } from "../../group-by.ts";
import type { Cloud } from "./cloud.ts";

/** Each service's own names for what it counts. */
const described = {
  compute: { Instances: "servers", Cores: "cores", RAM: "MiB of memory", ServerGroups: "server groups" },
  network: {
    network: "networks",
    subnet: "subnets",
    router: "routers",
    port: "ports",
    floatingip: "floating IPs",
    security_group: "security groups",
    security_group_rule: "security group rules",
  },
  "block-storage": { volumes: "volumes", gigabytes: "GiB of volumes" },
  "load-balancer": {
    load_balancer: "load balancers",
    listener: "listeners",
    pool: "balancer pools",
    health_monitor: "health monitors",
    member: "balancer members",
  },
} as const;

type Counted = keyof typeof described;

export interface Need {
  readonly service: Counted;
  readonly key: string;
  readonly what: string;
  readonly amount: number;
}

/** Cinder also counts each type of volume apart. */
export function needs<Service extends Counted>(
  service: Service,
  amounts: Partial<Record<keyof (typeof described)[Service], number | boolean>>,
  type?: string,
): Need[] {
  const names: Readonly<Record<string, string>> = described[service];
  return Object.entries(amounts).map(([key, amount]) => ({
    service,
    key: type === undefined ? key : `${key}_${type}`,
    what: `${names[key]}${type === undefined ? "" : ` of the type ${type}`}`,
    amount: Number(amount),
  }));
}

/** A negative limit is none. */
type Usage = { readonly limit?: number | null | undefined; readonly used?: number | undefined };
type Reader = (cloud: Cloud, project: string) => Promise<(key: string) => Usage | undefined>;

const readers: Record<Counted, Reader> = {
  async compute(cloud) {
    const { absolute = {} } = (await cloud.get<{ absolute?: Record<string, number> }>("compute", "limits")) ?? {};
    return (key) => ({
      limit: absolute[`maxTotal${key}`] ?? absolute[`maxTotal${key}Size`] ?? absolute[`max${key}`],
      used: absolute[`total${key}Used`],
    });
  },
  async network(cloud, project) {
    const quota = await cloud.get<Record<string, Usage>>("network", `quotas/${project}/details`);
    return (key) => quota?.[key];
  },
  async "block-storage"(cloud, project) {
    type Counts = Record<string, { limit: number; in_use: number; reserved: number } | undefined>;
    const quota = await cloud.get<Counts>("block-storage", `os-quota-sets/${project}?usage=true`);
    return (key) => quota?.[key] && { limit: quota[key].limit, used: quota[key].in_use + quota[key].reserved };
  },
  // Octavia tells no usage.
  async "load-balancer"(cloud, project) {
    const all = (kind: string) =>
      cloud.list<{ members?: unknown[] }>("load-balancer", `lbaas/${kind}`, { project_id: project });
    const [own, balancers, listeners, pools, monitors] = await Promise.all([
      cloud.get<Record<string, number | null>>("load-balancer", `lbaas/quotas/${project}`),
      all("loadbalancers"),
      all("listeners"),
      all("pools"),
      all("healthmonitors"),
    ]);
    const used: Record<string, unknown[]> = {
      load_balancer: balancers,
      listener: listeners,
      pool: pools,
      health_monitor: monitors,
      member: pools.flatMap(({ members = [] }) => members),
    };
    return (key) => ({ limit: own?.[key], used: used[key]?.length });
  },
};

/** Each of `peaks` is all that is needed at one moment. Only the services that they need are asked. */
export async function requireQuota(cloud: Cloud, peaks: readonly (readonly Need[])[]): Promise<void> {
  const totals = peaks.flatMap((peak) =>
    [...groupBy(peak, ({ key }) => key).values()].flatMap(([first, ...rest]) =>
      first ? { ...first, amount: rest.reduce((sum, { amount }) => sum + amount, first.amount) } : [],
    ),
  );
  const largest = new Map(totals.toSorted((a, b) => a.amount - b.amount).map((need) => [need.key, need]));
  const wanted = totals.filter((need) => need.amount > 0 && largest.get(need.key) === need);
  const project = await cloud.projectId();
  const shortages = await Promise.all(
    [...groupBy(wanted, ({ service }) => service)].map(async ([service, own]) => {
      const usageOf = await readers[service](cloud, project);
      return own.flatMap(({ key, what, amount }) => {
        const { limit, used = 0 } = usageOf(key) ?? {};
        const room = (limit ?? -1) < 0 ? Infinity : Math.max(0, (limit ?? 0) - used);
        return amount > room ? `${amount} more ${what} with room for ${room}` : [];
      });
    }),
  );
  if (shortages.flat().length > 0)
    throw new KeeladmError(`the project's quota is too small: the file needs ${shortages.flat().join(", and ")}`);
}
