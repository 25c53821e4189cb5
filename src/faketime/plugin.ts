import type { KubeClient } from "../clients/kube/client.ts";
import type { KubeObject } from "../clients/kube/objects.ts";
import { messageOf, UsageError } from "../errors.ts";
import type { PodPrograms } from "./built-files.ts";
import { decodeClock, startClock, type Clock } from "./clock.ts";
import { inject, isExempt } from "./inject.ts";
import { annotations, namespaceSource, namespacesPath, optInLabel } from "./names.ts";
import type { SharedStart } from "./shared-start.ts";
import { parseTime, type TimeValue } from "./time-value.ts";
import type { AdmissionPlugin } from "./webhook/plugin.ts";

export interface PluginSettings {
  readonly initImage: string;
  readonly programs: PodPrograms;
  /** Without it, namespaces have no clocks. */
  readonly client?: KubeClient | undefined;
  readonly sharedStart?: SharedStart | undefined;
}

export function clockOfNamespace({ metadata }: KubeObject): Clock | undefined {
  if (metadata.labels?.[optInLabel] === undefined) return undefined;
  const origin = `the annotation ${annotations.clock} of namespace ${metadata.name}`;
  return decodeClock(metadata.annotations?.[annotations.clock] ?? "", origin);
}

export function createFakeTimePlugin({ initImage, programs, client, sharedStart }: PluginSettings): AdmissionPlugin {
  return {
    name: "fake time",
    // A test that silently runs on the real clock is worse than a pod that does not start.
    onFailure: "deny",
    mutate(pod, context) {
      const notes = pod.metadata.annotations ?? {};
      if (isExempt(notes)) return undefined;
      const give = (source: string, clock: Clock | undefined): void =>
        clock && inject(pod, { clock, source, initImage, programs }, (text) => context.warn(text));

      const text = notes[annotations.time];
      // Read afresh for each pod, so that no replica can be behind another.
      if (text === undefined) {
        return client
          ?.get<KubeObject>(`${namespacesPath}/${encodeURIComponent(context.namespace)}`)
          .then((namespace) => give(namespaceSource, namespace?.metadata && clockOfNamespace(namespace)));
      }
      const now = Date.now();
      const value = valueIn(text, now);
      const earlier = notes[annotations.source] === text ? notes[annotations.clock] : undefined;
      if (earlier !== undefined) return give(text, decodeClock(earlier, `the annotation ${annotations.clock}`));
      // Plain offsets agree whenever they start.
      if (!sharedStart || (value.kind === "offset" && value.rate === 1)) return give(text, startClock(value, now));
      return sharedStart(value, context, now).then((start) => give(text, startClock(value, start)));
    },
  };
}

function valueIn(text: string, now: number): TimeValue {
  try {
    const value = parseTime(text);
    startClock(value, now);
    return value;
  } catch (cause) {
    throw new UsageError(`${annotations.time}: ${messageOf(cause)}`, { cause });
  }
}
