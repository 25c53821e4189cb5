import { KeeladmError } from "../../errors.ts";
import { hasStatus } from "../http.ts";
import type { KubeClient } from "./client.ts";
import type { KubeObject } from "./objects.ts";

export interface Lease extends KubeObject {
  readonly spec?: {
    readonly holderIdentity?: string;
    readonly renewTime?: string;
    readonly leaseDurationSeconds?: number;
  };
}

export interface LeaseRequest {
  readonly name: string;
  readonly holder: string;
  readonly seconds: number;
}

const leasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

/** What is written to take or renew a lease. With the version of the one that was read, only one writer can win. */
export const heldLease = ({ name, holder, seconds }: LeaseRequest, read: Lease | undefined): object => ({
  metadata: { name, resourceVersion: read?.metadata.resourceVersion },
  spec: {
    holderIdentity: holder,
    leaseDurationSeconds: seconds,
    renewTime: new Date().toISOString().replace("Z", "000Z"),
  },
});

/** Takes or renews a lease in kube-system, if it can. Returns who holds it. */
export async function takeLease(client: KubeClient, { name, holder, seconds }: LeaseRequest): Promise<string> {
  const path = `${leasesPath}/${name}`;
  const lease = await client.get<Lease>(path);
  const { holderIdentity = holder, renewTime = "", leaseDurationSeconds = 0 } = lease?.spec ?? {};
  if (holderIdentity !== holder && Date.parse(renewTime) + leaseDurationSeconds * 1000 > Date.now())
    return holderIdentity;
  const body = heldLease({ name, holder, seconds }, lease);
  try {
    await client.send(lease ? { method: "PUT", path, body } : { method: "POST", path: leasesPath, body });
    return holder;
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
    return takeLease(client, { name, holder, seconds });
  }
}

/** Work that fails keeps the lease until it runs out, so that others do not follow into the same failure at once. */
export async function withLease(client: KubeClient, request: LeaseRequest, work: () => Promise<void>): Promise<void> {
  const holder = await takeLease(client, request);
  if (holder !== request.holder) throw new KeeladmError(`it is the turn of ${holder}`);
  await work();
  await client.patch(`${leasesPath}/${request.name}`, { spec: { holderIdentity: null } });
}
