import type { KubeClient } from "./client.ts";

/** What `kubectl rollout restart` does to a workload. */
export function rollOut(client: KubeClient, path: string): Promise<void> {
  const annotations = { "kubectl.kubernetes.io/restartedAt": new Date().toISOString() };
  return client.patch(path, { spec: { template: { metadata: { annotations } } } });
}
