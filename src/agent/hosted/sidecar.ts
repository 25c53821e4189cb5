// Runs beside each hosted API server, and does what a control plane's agent does on a host.
import { once } from "node:events";
import { readFile, rm } from "node:fs/promises";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Credentials } from "../../clients/kube/client.ts";
import { Mirror } from "../../clients/kube/mirror.ts";
import { nodesPath, summariseNode, type Node } from "../../clients/kube/objects.ts";
import { egressSocket } from "../../kubeadm/hosted/flags.ts";
import { tunnelPort } from "../../kubeadm/hosted/gateway.ts";
import { kubeadmPaths, ports } from "../../kubeadm/paths.ts";
import { etcdWaitSeconds, type SidecarSettings } from "../../resources/hosted/programs.ts";
import { accessWith, adminCredentials } from "../api.ts";
import { runControllers } from "../controllers/lead.ts";
import type { Log } from "../log.ts";
import { keepMirrors, persistently } from "../persistently.ts";
import { Tunnel, type TunnelNode } from "../tunnel/pod-side.ts";

async function servingCredentials(): Promise<Credentials> {
  const read = (name: string): Promise<string> => readFile(`${kubeadmPaths.pki}/${name}`, "utf8");
  return { ca: await read("ca.crt"), cert: await read("apiserver.crt"), key: await read("apiserver.key") };
}

function toTunnelNode(node: Node): TunnelNode {
  const { name, addresses, podCIDRs, notReady } = summariseNode(node);
  return { name, addresses, podCIDRs, isReady: notReady === undefined };
}

async function listens(port: number, host: string): Promise<boolean> {
  const socket = connect(port, host);
  return once(socket, "connect")
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

const apiServerListens = (): Promise<boolean> => listens(ports.api, "127.0.0.1");

/** Returns once any member listens, or the time for that is over. */
export async function awaitEtcd(members: readonly string[]): Promise<void> {
  const over = new AbortController();
  const timer = setTimeout(() => over.abort(), etcdWaitSeconds * 1000);
  // The attempts overlap, since packets to a new Service are dropped at first, and sent again only after a second.
  for (let turn = 0; !over.signal.aborted; turn++) {
    void listens(ports.etcdClient, members[turn % members.length] ?? "").then((does) => does && over.abort());
    await sleep(turn < 100 ? 50 : 500, undefined, { signal: over.signal }).catch(() => {});
  }
  clearTimeout(timer);
}

/** After `signal`, it goes on for as long as its API server does. */
export async function runSidecar(
  settings: SidecarSettings,
  replica: string,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  const access = accessWith(adminCredentials, ports.api);
  const nodes = new Mirror({ path: nodesPath, pick: toTunnelNode, onChange: () => {} });
  let credentials = await servingCredentials();
  const tunnel = new Tunnel(
    {
      ...settings,
      replica,
      apiPort: ports.api,
      nodes: () => (nodes.hasListed ? [...nodes.items.values()] : undefined),
    },
    credentials,
    log,
  );
  await rm(egressSocket, { force: true });
  tunnel.egress.listen(egressSocket);
  tunnel.entrance.listen(tunnelPort);

  // The kubelet replaces the files when their Secret is renewed.
  const reload = async (): Promise<void> => {
    const current = await servingCredentials();
    if (!isDeepStrictEqual(current, credentials)) tunnel.entrance.setSecureContext((credentials = current));
  };
  while (!signal.aborted && !(await apiServerListens())) await sleep(500);
  await Promise.all([
    keepMirrors([nodes], access, signal, log),
    persistently(() => reload().then(() => sleep(5000, undefined, { signal })), signal, log),
    runControllers(settings, { holder: replica, access }, signal, log),
  ]);
  tunnel.leave();
  while (await apiServerListens()) await sleep(250);
  // Requests that are under way get their answers.
  await sleep(1000);
}
