import type { OsFamily } from "../../artifacts/os-packages.ts";
import { awaitNode } from "../../clients/kube/await-node.ts";
import type { NodeSummary } from "../../clients/kube/objects.ts";
import { ConnectionError } from "../../clients/ssh/errors.ts";
import { inCluster, onHost } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import { isHostsFault } from "../../engine/host-access.ts";
import { KeeladmError } from "../../errors.ts";
import { components } from "../../kubeadm/paths.ts";
import { reportIn } from "../../node/agent-report.ts";
import { awaitHealthy } from "../../node/components.ts";
import type { Machine } from "../../providers/machine.ts";
import { TimeoutError, waitUntilClear } from "../../wait.ts";
import { runTask, withTask } from "../self-join/ask-agent.ts";
import { endBoot, lastingBootOf } from "./boot.ts";
import { upgradePackages } from "./packages.ts";

export interface Return {
  readonly name: string;
  readonly isControlPlane: boolean;
  /** How long its host may be away. */
  readonly seconds: number;
  /** The boot that must have ended. */
  readonly bootId?: string | undefined;
}

const stopsTheRun = (error: unknown): never => {
  if (!(error instanceof TimeoutError)) throw error;
  throw new KeeladmError(error.message, {
    cause: error,
    hint: "No other node has been touched since. Bring this one back and run the command again, or prune it.",
  });
};

/** Returns the id of the boot that it answers from. */
async function awaitHost({ name, seconds, bootId }: Return, { hostOf, signal }: ChangeContext): Promise<string> {
  let current = "";
  const away = async (): Promise<string | undefined> => {
    try {
      const lasting = await lastingBootOf(await hostOf(name));
      if (!lasting || lasting === bootId) return "it has not gone down";
      current = lasting;
      return undefined;
    } catch (error) {
      if (!isHostsFault(error) || (error instanceof ConnectionError && error.failure === "host-key")) throw error;
      return error.message;
    }
  };
  await waitUntilClear(away, { what: `${name} to come back`, seconds, signal, intervalMs: 1000 });
  return current;
}

/** For most of a minute, a Node still shows what its last boot has reported. */
async function awaitReturn(node: Return, context: ChangeContext): Promise<void> {
  const { controlPlane, hostOf, timeout } = context;
  const current = await awaitHost(node, context);
  if (node.isControlPlane) await awaitHealthy(await hostOf(node.name), components, timeout);
  const obstacle = ({ bootId, notReady }: NodeSummary): string | undefined =>
    bootId === current ? notReady : "its kubelet has not reported since the boot";
  await awaitNode(await controlPlane.api(), node.name, obstacle, timeout);
}

export interface Reboot extends Return {
  readonly bootId: string;
  /** Set for a container of this machine's, which only keeladm can start. */
  readonly container: Machine | undefined;
}

export const rebootHost = onHost<Reboot>("reboot-host", async (host, reboot, context) => {
  if (reboot.container) await context.machines.start(reboot.container, "");
  else await endBoot(host, reboot.bootId);
  await awaitReturn(reboot, context).catch(stopsTheRun);
});

export const awaitRebooted = inCluster<Return>("await-reboot", (node, context) =>
  awaitReturn(node, context).catch(stopsTheRun),
);

export const awaitSelfJoined = inCluster<Return>(
  "await-self-joined",
  async ({ name, seconds }, { controlPlane, signal }) =>
    awaitNode(await controlPlane.api(), name, ({ notReady }) => notReady, { seconds, signal }).catch(stopsTheRun),
);

/** It may go down before it has said that it will, so only its new boot is waited for. */
export const rebootSelfJoined = inCluster<Reboot>("reboot-self-joined", async (reboot, { controlPlane, signal }) => {
  const [api, { name, seconds, bootId: subject }] = [await controlPlane.api(), reboot];
  await withTask(api, name, { kind: "reboot", subject }, (id) => {
    const obstacle = ({ bootId, notReady, annotations }: NodeSummary): string | undefined => {
      const { task } = reportIn(annotations) ?? {};
      if (task?.id === id && task.failure !== undefined) throw new KeeladmError(task.failure);
      return bootId === subject ? "it has not come back with a new boot" : notReady;
    };
    return awaitNode(api, name, obstacle, { seconds, signal }).catch(stopsTheRun);
  });
});

export const patchHost = onHost<{ family: OsFamily | undefined; isControlPlane: boolean }>(
  "patch-host",
  async (host, { family, isControlPlane }, { supply, timeout }) => {
    await upgradePackages(host, family, await supply.environment(), timeout);
    if (isControlPlane) await awaitHealthy(host, components, timeout);
  },
);

export const patchSelfJoined = inCluster<string>("patch-self-joined", async (name, { controlPlane, signal }) =>
  runTask(await controlPlane.api(), name, { kind: "patch", subject: "" }, signal),
);
