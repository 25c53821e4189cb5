// The Secret from which the cloud controller and the CSI driver read their settings.
import { digestOf } from "../../clients/host/files.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { systemPath, type ConfigMap, type TextMap } from "../../clients/kube/objects.ts";
import type { Credential } from "../../providers/openstack/credential.ts";
import { cloudAddonNames, cloudConfigSecret } from "../../spec/openstack/settings.ts";
import { decodeRecord, encodeRecord } from "../../stored.ts";

const secretPath = systemPath(`secrets/${cloudConfigSecret}`);
const recordKey = "credential.json";
/** The digest of the files that the pods have started with. */
const startedAnnotation = "keeladm/revision";

export interface CloudConfig {
  readonly credential: Credential | undefined;
  /** Whether it has these files and no others, and the pods have started with them. */
  readonly serves: (files: TextMap) => boolean;
}

export async function readCloudConfig(api: KubeClient): Promise<CloudConfig | undefined> {
  const secret = await api.get<ConfigMap>(secretPath);
  if (!secret) return undefined;
  const decoded = Object.entries(secret.data ?? {}).map(([key, text]) => [key, Buffer.from(text, "base64").toString()]);
  const { [recordKey]: record, ...held } = Object.fromEntries(decoded) as TextMap;
  return {
    credential: record ? decodeRecord<Credential>(record, `the Secret kube-system/${cloudConfigSecret}`) : undefined,
    serves: (files) =>
      secret.metadata.annotations?.[startedAnnotation] === digestOf(files) &&
      Object.entries(files).every(([name, text]) => held[name] === text),
  };
}

/** Both programs read their settings only as they start. */
export async function writeCloudConfig(api: KubeClient, credential: Credential, files: TextMap): Promise<void> {
  const texts = Object.entries({ ...files, [recordKey]: encodeRecord(credential) });
  await api.apply({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: cloudConfigSecret, namespace: "kube-system", annotations: { [startedAnnotation]: "" } },
    data: Object.fromEntries(texts.map(([key, text]) => [key, Buffer.from(text).toString("base64")])),
  });
  const labelSelector = `release in (${Object.values(cloudAddonNames).join(",")})`;
  await api.delete(`${systemPath("pods")}?${new URLSearchParams({ labelSelector }).toString()}`);
  await api.patch(secretPath, { metadata: { annotations: { [startedAnnotation]: digestOf(files) } } });
}

export const deleteCloudConfig = (api: KubeClient): Promise<void> => api.delete(secretPath);
