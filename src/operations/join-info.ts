import type { Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { bootstrapToken, vettedGroup } from "../clients/kube/bootstrap-token.ts";
import { caCertHash } from "../clients/kube/certificates.ts";
import type { RunOptions } from "../engine/events.ts";
import { KeeladmError, UsageError } from "../errors.ts";
import { configuredFlags, isKubeadmsOwn, pathsIn } from "../kubeadm/control-plane-files.ts";
import { parseCertificateKey, type JoinInfo } from "../kubeadm/join-info.ts";
import { ports } from "../kubeadm/paths.ts";
import { nodePaths } from "../node/paths.ts";
import { joinHostPort } from "../spec/addresses.ts";
import type { Cluster } from "../spec/cluster.ts";
import type { KnownNode } from "../state/cluster-state.ts";
import { readInventory } from "../state/inventory.ts";
import { requireVetting } from "./join-tokens.ts";
import { inSession, reachControlPlane } from "./session.ts";

export interface JoinInfoOptions extends RunOptions {
  /** Also uploads the cluster's keys, encrypted, for two hours. That ends any earlier upload. */
  readonly controlPlane?: boolean | undefined;
  /** How long the token lasts. The default is an hour. */
  readonly ttlSeconds?: number | undefined;
}

/** Fresh credentials for a plain `kubeadm join`. */
export function createJoinInfo(cluster: Cluster, options: JoinInfoOptions = {}): Promise<JoinInfo> {
  const { controlPlane = false, ttlSeconds = 3600 } = options;
  return inSession(cluster, options, async (session) => {
    const { state, node, api, now, ca } = await reachControlPlane(session);
    if (controlPlane && !node) throw new UsageError("no host can join a hosted control plane; change its replicas");
    requireVetting(await readInventory(api));
    const lacking = controlPlane && node ? filesBeyondKeys(node) : [];
    if (lacking.length > 0)
      session.emit({
        type: "warning",
        text: `kubeadm brings only its own keys; before the join, copy these from ${node?.name}: ${lacking.join(" ")}`,
      });
    const certificateKey = controlPlane && node ? await uploadKeys(await session.host(node)) : undefined;
    const { token, manifest } = bootstrapToken({
      description: "Made by keeladm join-info create",
      expires: now + ttlSeconds * 1000,
      signs: true,
      groups: [vettedGroup],
    });
    await api.apply(manifest);
    return {
      endpoint: node
        ? joinHostPort(node.address ?? node.machine.address, ports.api)
        : (state.configuration.controlPlaneEndpoint ?? ""),
      token,
      caCertHashes: [caCertHash(ca)],
      ...(certificateKey && { certificateKey }),
    };
  });
}

const filesBeyondKeys = ({ record }: KnownNode): string[] =>
  record?.controlPlane ? pathsIn(configuredFlags(record.controlPlane)).filter((path) => !isKubeadmsOwn(path)) : [];

async function uploadKeys(host: Host): Promise<string> {
  const config = `--config=${nodePaths.kubeadmConfig}`;
  const output = await run(host, ["kubeadm", "init", "phase", "upload-certs", "--upload-certs", config]);
  const key = parseCertificateKey(output);
  if (!key) throw new KeeladmError("kubeadm uploaded the cluster's keys, but printed no certificate key");
  return key;
}
