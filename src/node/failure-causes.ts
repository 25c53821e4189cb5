import { script, type Host } from "../clients/host/host.ts";
import { lastLines, lines, run } from "../clients/host/run.ts";
import { shell } from "../clients/host/shell.ts";
import { components } from "../kubeadm/paths.ts";
import crashesText from "./scripts/read-crashes.sh";

export interface Crashes {
  /** How often each of the kubelet and the control plane's containers has been started again. */
  readonly restarts: ReadonlyMap<string, number>;
  /** The last lines that each of them wrote before it ended. */
  readonly lastWords: ReadonlyMap<string, string>;
}

const crashesScript = shell(crashesText, { components });

export async function readCrashes(host: Host): Promise<Crashes> {
  const parts = [...(await run(host, script(crashesScript))).matchAll(/\0([\w-]+)\0(\d*)\0([^\0]*)/g)];
  return {
    restarts: new Map(parts.map(([, name = "", count]) => [name, Number(count)])),
    lastWords: new Map(parts.map(([, name = "", , log = ""]) => [name, log])),
  };
}

const complaint =
  /^[EF]\d{4} |^(Error|error|panic)\b|"level":"(error|fatal|panic)"|flag provided but not defined|^invalid value/;
/** What a kubelet keeps saying while the API or the network is not up. These follow from the cause. */
const consequence =
  /connection refused|127\.0\.0\.1:7445|: EOF|not found"|NetworkPluginNotReady|CrashLoopBackOff|kmsg|eviction_manager|Failed to watch/;

/** The last distinct complaints in a log, or its last lines if it has none. */
export function relevantLines(log: string, count = 4): string[] {
  const complaints = lines(log).filter((line) => complaint.test(line));
  const causes = complaints.filter((line) => !consequence.test(line));
  const withoutHeader = (causes.length > 0 ? causes : complaints).map((line) =>
    line.replace(/^[EF]\d{4} [\d:.]+ +\d+ /, ""),
  );
  return lastLines(withoutHeader.length > 0 ? [...new Set(withoutHeader)].join("\n") : log, count);
}

/** Why a node is not coming up: what crashed and what it said, or else what the kubelet says. */
export function explainCrashes({ restarts, lastWords }: Crashes): string[] {
  const crashed = [...restarts].filter(([, count]) => count > 0).map(([name]) => name);
  return (crashed.length > 0 ? crashed : ["kubelet"]).flatMap((name) => {
    const said = relevantLines(lastWords.get(name) ?? "");
    return said.length === 0 ? [] : [`${name} ${crashed.length > 0 ? "keeps exiting" : "says"}:`, ...said];
  });
}

/** True once something has restarted so often since `before` that waiting longer will not help. */
export function isCrashLooping(before: Crashes, now: Crashes): boolean {
  return [...now.restarts].some(([name, count]) => {
    const earlier = before.restarts.get(name) ?? 0;
    return count - (earlier > count ? 0 : earlier) >= (name === "kubelet" ? 5 : 2);
  });
}
