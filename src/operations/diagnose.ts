import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { inTemporaryFolder } from "../clients/host/this-machine.ts";
import type { RunOptions } from "../engine/events.ts";
import { observe } from "../engine/observe.ts";
import { runTasks } from "../engine/run-stage.ts";
import { messageOf } from "../errors.ts";
import { redact } from "../redact.ts";
import { hostedEvidence } from "../resources/hosted/evidence.ts";
import type { Cluster } from "../spec/cluster.ts";
import { silenceAmong } from "../state/cluster-state.ts";
import type { Problem } from "../state/problem.ts";
import { writeTar } from "../tar.ts";
import { gatherEvidence } from "./evidence.ts";
import { inSession } from "./session.ts";
import { readStatus, statusOf } from "./status.ts";

export interface Diagnosis {
  readonly path: string;
  /** The hosts that were read. */
  readonly nodes: readonly string[];
  readonly unreachable: readonly Problem[];
}

/** Writes a .tar.gz of logs and state. It reads no key, Secret, ConfigMap or user's pod, and removes what looks like a secret from the rest. */
export function diagnose(cluster: Cluster, path: string, options: RunOptions = {}): Promise<Diagnosis> {
  return inSession(cluster, options, async (session) => {
    const state = await observe(session);
    const reached = state.listed.filter(({ facts, membership }) => facts && membership !== "foreign");
    await inTemporaryFolder(async (work) => {
      const save = async (folder: string, name: string, text: string): Promise<void> => {
        await mkdir(join(work, cluster.name, folder), { recursive: true });
        await writeFile(join(work, cluster.name, folder, name), redact(text));
      };
      // An API that comes and goes is a reason to ask for a diagnosis, and must not end it.
      const status = await readStatus(session, state).catch(() => statusOf(state));
      await save(".", "status.json", JSON.stringify(status, null, 2));
      const steps = reached.map((node) => ({
        resource: "node",
        kind: "gather-logs",
        node: node.name,
        reason: "a diagnosis was asked for",
        run: async (): Promise<void> => {
          const evidence = await gatherEvidence(await session.host(node)).catch(
            (error: unknown) => new Map([["error.txt", messageOf(error)]]),
          );
          for (const [name, text] of evidence)
            await save(encodeURIComponent(node.name).replace(/^\./, "_"), name, text);
        },
      }));
      await runTasks(session, steps);
      const hosting = await session.controlPlane.client(state).hosting?.();
      for (const [name, text] of hosting ? await hostedEvidence(hosting, state.hosting?.pods ?? []) : [])
        await save("(hosted)", name, text);
      await writeTar(path, work, [cluster.name], { gzip: true, mode: 0o600 });
    });
    return {
      path,
      nodes: reached.map(({ name }) => name),
      unreachable: silenceAmong(state.listed),
    };
  });
}
