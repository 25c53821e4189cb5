import { ownOperatingSystem } from "../../artifacts/os-packages.ts";
import { proxyEnvironment } from "../../artifacts/proxy.ts";
import { writeFiles } from "../../clients/host/files.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { readPublishedCa } from "../../clients/kube/cluster-info.ts";
import { messageOf } from "../../errors.ts";
import type { Task, TaskProgress } from "../../node/agent-report.ts";
import { nodePaths } from "../../node/paths.ts";
import { redact } from "../../redact.ts";
import { endBoot } from "../../resources/reboot/boot.ts";
import { upgradePackages } from "../../resources/reboot/packages.ts";
import { changeCa } from "../../resources/rotation/change-ca.ts";
import { renewTokens } from "../../resources/rotation/renew-tokens.ts";
import type { PoolDocument } from "../../resources/self-join/pool-document.ts";
import { encodeRecord } from "../../stored.ts";
import type { Timeout } from "../../wait.ts";
import type { PoolRun } from "./context.ts";
import { requestCertificate } from "./request-certificate.ts";

export interface TaskRun extends PoolRun {
  readonly api: KubeClient;
  readonly node: string;
  readonly document: PoolDocument;
}

const tasks: Record<Task["kind"], (run: TaskRun, subject: string, timeout: Timeout) => Promise<void>> = {
  reboot: ({ host }, bootId) => endBoot(host, bootId),
  patch: async ({ host, document }, _, timeout) =>
    upgradePackages(host, (await ownOperatingSystem()).family, proxyEnvironment(document.proxy), timeout),
  // The CA is not in the task, since more than the cluster's administrators may annotate a Node.
  async "change-ca"({ host, api, node }, _, timeout) {
    const ca = await readPublishedCa(api);
    await changeCa(
      host,
      { ca, certificate: await requestCertificate(api, node, ca, timeout), isWorker: true },
      timeout,
    );
    await writeFiles(host, [{ path: nodePaths.pinnedCa, content: ca }]);
  },
  async "renew-tokens"({ host, log }, keyId, timeout) {
    const warning = await renewTokens(host, keyId, timeout);
    if (warning) log(warning);
  },
};

/** A failure is reported and not tried again, until the task is asked for anew. */
export async function takeTask(task: Task & { readonly id: string }, run: TaskRun): Promise<void> {
  const { host, signal, log, document } = run;
  const save = (progress: TaskProgress): Promise<void> =>
    writeFiles(host, [{ path: nodePaths.taskProgress, content: encodeRecord({ ...task, ...progress }) }]);
  await save({ working: true });
  try {
    log(`${task.kind} was asked for`);
    await tasks[task.kind](run, task.subject, { seconds: document.timeouts.component, signal });
    await save({});
  } catch (error) {
    const failure = redact(messageOf(error));
    log(failure);
    await save({ failure: failure.slice(0, 2000) });
  }
}
