// containerd starts whatever keys its file has. But what it prints of that file holds only those that it has read.
import { parse } from "smol-toml";
import { script, type Host } from "../../clients/host/host.ts";
import { attempt, lastLines, run } from "../../clients/host/run.ts";
import { KeeladmError } from "../../errors.ts";
import {
  at,
  criPlugin,
  inRuntime,
  inVersion,
  isTable,
  nameOf,
  put,
  settingsIn,
  tableAt,
  type Table,
} from "../../spec/containerd/settings.ts";
import { asFile } from "./containerd-documents.ts";
import { typedForToml } from "./own-settings.ts";

// It reads the file twice if that has an unknown key, which a pipe would not allow.
const dumpScript = `
trial=$(mktemp) && trap 'rm -f "$trial"' EXIT
cat >"$trial" && containerd --config "$trial" config dump`;

/** Some keys are printed only if they have a value. The text is also a duration. */
function nonZero(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(nonZero);
  if (isTable(value)) return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, nonZero(child)]));
  return value || { boolean: true, number: 1, string: "1s" }[typeof value as string];
}

/** The tables in a list have keys too. */
const holds = (printed: unknown, value: unknown): boolean =>
  printed !== undefined &&
  (!Array.isArray(value) ||
    value.every(
      (item: unknown, index) =>
        !isTable(item) || settingsIn(item).every(({ keys }) => at([printed].flat()[index], ...keys) !== undefined),
    ));

/** Asks the host's containerd about a file of this `version` that has only these settings. It changes nothing. */
export async function requireKnown(host: Host, configuration: Readonly<Table>, version: number): Promise<void> {
  const settings = settingsIn(typedForToml(nonZero(configuration), undefined));
  if (settings.length === 0) return;
  const root: Table = { version, imports: [] };
  // Without this table, containerd 2 loses the snapshotter of a file of version 2.
  tableAt(root, ...inVersion(version, inRuntime("containerd", "runtimes")));
  for (const { keys, value } of settings) put(root, { keys: inVersion(version, keys), value });
  const input = asFile({ path: "", root, runtime: criPlugin, images: criPlugin }).content;
  const [trial, usual] = await Promise.all([
    attempt(host, script(dumpScript), { input }),
    run(host, ["containerd", "config", "default"]).then((text) => parse(text)),
  ]);
  if (trial.status !== 0)
    throw new KeeladmError(
      `its containerd cannot read runtime.configuration: ${lastLines(trial.stderr, 1).join().trim()}`,
    );

  const printed = parse(trial.stdout, { integersAsBigInt: "asNeeded" });
  const unknown = settings.filter(({ keys: named, value }) => {
    const keys = inVersion(Number(usual.version), named);
    // It prints any plugin's table and any timeout as it was given.
    const isListed = !["plugins", "timeouts"].includes(keys[0] ?? "") || at(usual, ...keys.slice(0, 2)) !== undefined;
    return !isListed || !holds(at(printed, ...keys), value);
  });
  if (unknown.length === 0) return;
  throw new KeeladmError(`its containerd does not know ${unknown.map(({ keys }) => nameOf(keys)).join(", ")}`, {
    hint: "Correct runtime.configuration. `containerd config default` on the host lists its settings.",
  });
}
