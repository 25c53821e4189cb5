import { KeeladmError } from "../../errors.ts";
import type { KubeClient } from "./client.ts";
import type { KubeObject } from "./objects.ts";

interface Lease extends KubeObject {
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

/** Work that fails keeps the lease until it runs out, so that others do not follow into the same failure at once. */
export async function withLease(
  client: KubeClient,
  { name, holder, seconds }: LeaseRequest,
  work: () => Promise<void>,
): Promise<void> {
  const path = `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${name}`;
  await client.apply({
    apiVersion: "coordination.k8s.io/v1",
    kind: "Lease",
    metadata: { name, namespace: "kube-system" },
  });
  await client.update<Lease>(
    path,
    ({ spec: { holderIdentity = holder, renewTime = "", leaseDurationSeconds = 0 } = {} }) => {
      if (holderIdentity !== holder && Date.parse(renewTime) + leaseDurationSeconds * 1000 > Date.now()) {
        throw new KeeladmError(`it is the turn of ${holderIdentity}`);
      }
      return {
        spec: {
          holderIdentity: holder,
          leaseDurationSeconds: seconds,
          renewTime: new Date().toISOString().replace("Z", "000Z"),
        },
      };
    },
  );
  await work();
  await client.patch(path, { spec: { holderIdentity: null } });
}
