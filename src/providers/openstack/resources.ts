// OpenStack's objects, with only the fields that keeladm reads.
import { KeeladmError } from "../../errors.ts";
import { quoted } from "../../spec/file-error.ts";

export interface Resource {
  readonly id: string;
  readonly name: string;
  readonly description?: string | null | undefined;
}

export interface Size {
  readonly vcpus: number;
  readonly ram: number;
}

export interface Server extends Resource {
  readonly status: string;
  readonly metadata: Readonly<Record<string, string | undefined>>;
  readonly fault?: { readonly message: string };
  readonly flavor: Size & { readonly original_name: string };
  /** Empty if it boots from a volume. */
  readonly image: { readonly id: string } | "";
  readonly "OS-EXT-STS:task_state"?: string | null;
  readonly "OS-EXT-AZ:availability_zone"?: string;
  readonly "os-extended-volumes:volumes_attached"?: readonly {
    readonly id: string;
    readonly delete_on_termination: boolean;
  }[];
}

export interface Network extends Resource {
  readonly subnets: readonly string[];
  readonly "router:external"?: boolean;
  readonly is_default?: boolean;
}

export interface Subnet extends Resource {
  readonly network_id: string;
  readonly cidr: string;
  readonly dns_nameservers: readonly string[];
}

export interface Router extends Resource {
  readonly external_gateway_info: { readonly network_id: string } | null;
}

export interface Port extends Resource {
  readonly network_id: string;
  readonly device_id: string;
  readonly device_owner: string;
  readonly fixed_ips: readonly { readonly ip_address: string; readonly subnet_id: string }[];
  readonly security_groups: readonly string[];
  readonly allowed_address_pairs?: readonly { readonly ip_address: string }[];
}

export interface FloatingIp extends Resource {
  readonly floating_ip_address: string;
  readonly port_id: string | null;
}

export interface Rule {
  readonly direction: string;
  readonly ethertype: string;
  readonly protocol?: string | null;
  readonly port_range_min?: number | null;
  readonly port_range_max?: number | null;
  readonly remote_ip_prefix?: string | null;
  readonly remote_group_id?: string | null;
  readonly description?: string | null;
}

export interface SecurityGroup extends Resource {
  readonly security_group_rules: readonly (Rule & { readonly id: string })[];
}

export interface LoadBalancer extends Resource {
  readonly provisioning_status: string;
  readonly provider: string;
  readonly vip_address: string;
  readonly vip_port_id: string;
}

export const isNamed = ({ id, name }: Resource, wanted: string): boolean => id === wanted || name === wanted;

/** The file names things as the OpenStack client does: by a name, or by an id. */
export function theOne<T extends Resource>(kind: string, wanted: string, candidates: readonly T[]): T {
  const [found, second] = candidates.filter((candidate) => isNamed(candidate, wanted));
  if (second) throw new KeeladmError(`the cloud has several ${kind}s named ${quoted(wanted)}; give an id`);
  if (found) return found;
  const names = candidates.slice(0, 10).map(({ name }) => quoted(name));
  throw new KeeladmError(
    `the cloud has no ${kind} ${quoted(wanted)}${names.length > 0 ? `; it has ${names.join(", ")}` : ""}`,
  );
}

export const sameSet = (a: readonly string[], b: readonly string[]): boolean =>
  [...new Set(a)].sort().join() === [...new Set(b)].sort().join();
