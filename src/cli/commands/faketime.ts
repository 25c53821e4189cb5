import type { InstallFakeTimeOptions } from "../../faketime/install.ts";
import * as library from "../../faketime/library.ts";
import type { ChangeOptions, ClockChange } from "../../faketime/namespace-clock.ts";
import type { FakeTimeStatus, NamespaceClock } from "../../faketime/status.ts";
import type { Invocation } from "../invocation.ts";
import { counted, printResult, say, table, warn } from "../output.ts";

type Flags = Invocation & library.FakeTimeOptions;
type NamespaceFlags = Flags & ChangeOptions & { readonly namespace: string };

export async function install(flags: Flags & InstallFakeTimeOptions): Promise<void> {
  say("Installing the fake-time webhook.");
  const result = await library.installFakeTime(flags);
  result.warnings.forEach(warn);
  printResult(flags.output, result, () => `Fake time is installed, in namespace ${result.namespace}.`);
}

export async function uninstall(flags: Flags & Pick<InstallFakeTimeOptions, "wait">): Promise<void> {
  const result = await library.uninstallFakeTime(flags);
  printResult(flags.output, result, () => (result.removed ? "Removed fake time." : "Fake time was not installed."));
}

const countOf = ({ pods }: NamespaceClock, kind: NamespaceClock["pods"][number]["clock"]): number =>
  pods.filter(({ clock }) => clock === kind).length;

function showChange({ output }: Flags, change: ClockChange): void {
  const { namespace, time, rate, restarted } = change;
  const shown = time === null ? "the real time" : `${time}${rate === 1 ? "" : ` x${rate}`}`;
  change.warnings.forEach(warn);
  printResult(output, change, () =>
    [
      `The clock of ${namespace} shows ${shown}, in ${counted(countOf(change, "namespace"), "pod")} so far.`,
      ...restarted.map((workload) => `Restarted ${workload}.`),
    ].join("\n"),
  );
}

export async function set(flags: NamespaceFlags, time: string): Promise<void> {
  showChange(flags, await library.setFakeTime(flags.namespace, time, flags));
}

export async function advance(flags: NamespaceFlags, offset: string): Promise<void> {
  showChange(flags, await library.advanceFakeTime(flags.namespace, offset, flags));
}

export async function unset(flags: NamespaceFlags): Promise<void> {
  showChange(flags, await library.unsetFakeTime(flags.namespace, flags));
}

function formatStatus({ installed, readyReplicas, namespaces }: FakeTimeStatus): string {
  const webhook =
    installed === null
      ? "This user may not see the webhook."
      : installed
        ? `The webhook is registered${readyReplicas === null ? "" : `, with ${counted(readyReplicas, "installed replica")} ready`}.`
        : "The webhook is not installed.";
  const kinds = ["namespace", "behind", "missing", "own", "excluded"] as const;
  const rows = namespaces.map((clock) => [
    clock.namespace,
    clock.time ?? "real",
    `x${clock.rate ?? 1}`,
    ...kinds.map((kind) => `${countOf(clock, kind)}`),
  ]);
  const heading = ["NAMESPACE", "TIME", "RATE", "IN STEP", "BEHIND", "NO CLOCK", "OWN CLOCK", "EXCLUDED"];
  return `${webhook}\n${rows.length === 0 ? "No namespace has a fake clock." : table([heading, ...rows])}`;
}

export async function status(flags: Flags & { readonly namespace?: string | undefined }): Promise<void> {
  const result = await library.fakeTimeStatus(flags);
  printResult(flags.output, result, () => formatStatus(result));
}
