import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import { digestOf } from "../../clients/host/files.ts";
import { pathOf, type Manifest } from "../../clients/kube/objects.ts";
import { group, rbac } from "../../clients/kube/rbac.ts";
import { inCluster } from "../../engine/change.ts";
import { deletePoolRecord, savePoolRecord } from "../../state/inventory.ts";
import {
  agentObjectName,
  encodePoolDocument,
  newPoolKey,
  poolNamespace,
  poolObjectName,
  poolPath,
  seal,
  tokenGroupOf,
  type PoolDescription,
} from "./pool-document.ts";

const object = (kind: string, name: string, fields: object = {}): Manifest => ({
  apiVersion: "v1",
  kind,
  metadata: { name, namespace: poolNamespace },
  ...fields,
});

const readableBy = (name: string, rule: object, groups: readonly string[]): Manifest[] =>
  rbac({ name, namespace: poolNamespace }, [{ apiGroups: [""], verbs: ["get"], ...rule }], groups.map(group));

export const publishPool = inCluster<{ description: PoolDescription; poolAgent: string }>(
  "publish-pool",
  async ({ description, poolAgent }, { controlPlane }) => {
    const { pool } = description;
    const [api, name] = [await controlPlane.api(), poolObjectName(pool.name)];
    const record = { name: pool.name, revision: randomBytes(4).toString("hex"), agentSha256: description.agentSha256 };
    const key = (await api.get<{ data: { key: string } }>(poolPath(`secrets/${name}`)))?.data.key ?? newPoolKey();
    await savePoolRecord(api, { ...record, digest: "" });
    for (const manifest of [
      { apiVersion: "v1", kind: "Namespace", metadata: { name: poolNamespace } },
      ...readableBy("documents", { resources: ["configmaps"] }, ["system:nodes", "system:bootstrappers"]),
      ...readableBy(name, { resources: ["secrets"], resourceNames: [name] }, [tokenGroupOf(pool.name)]),
      object("Secret", name, { data: { key } }),
      // Earlier agents stay, since user data that is still valid names one.
      object("ConfigMap", agentObjectName(record.agentSha256), {
        binaryData: { agent: gzipSync(poolAgent).toString("base64") },
      }),
      object("ConfigMap", name, {
        binaryData: { sealed: seal(encodePoolDocument({ ...description, revision: record.revision }), key) },
      }),
    ])
      await api.apply(manifest);
    await savePoolRecord(api, { ...record, digest: digestOf(description) });
  },
);

export const withdrawPool = inCluster<string>("withdraw-pool", async (pool, { controlPlane }) => {
  const api = await controlPlane.api();
  const name = poolObjectName(pool);
  // The key stays, since its nodes do: they could not open the pool's next document if it came back with another.
  for (const manifest of [object("ConfigMap", name), ...readableBy(name, {}, [])]) await api.delete(pathOf(manifest));
  await deletePoolRecord(api, pool);
});
