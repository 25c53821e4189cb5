// The settings of `runtime.configuration`: how they go into containerd's files, and come out again.
import { parse, stringify } from "smol-toml";
import type { HostFile } from "../../clients/host/files.ts";
import { KeeladmError } from "../../errors.ts";
import type { Difference } from "../../kubeadm/differences.ts";
import { isCri } from "../../spec/containerd/check.ts";
import { runcOptions } from "../../spec/containerd/known-keys.ts";
import {
  at,
  inHandler,
  inRuntime,
  inVersion,
  inVersion3,
  isTable,
  nameOf,
  put,
  settingsIn,
  startsWith,
  type Keys,
  type Setting,
  type Table,
} from "../../spec/containerd/settings.ts";
import { decodeRecord, encodeRecord } from "../../stored.ts";
import { runtimeRecordPath } from "./configuration-files.ts";
import { fitRuntimes, runcShim, type DesiredContainerd } from "./containerd-changes.ts";
import { asFile, keysOf, load, versionOf, withLongNames, type Document } from "./containerd-documents.ts";
import { mergesTables, textOf } from "./values.ts";

export interface WrittenSetting {
  readonly file: string;
  /** As in version 3. */
  readonly keys: Keys;
  /** What the file had there: TOML, with the one key `value`. */
  readonly before?: string | undefined;
}

export const decodeWritten = (text: string, host: string): readonly WrittenSetting[] =>
  text.trim() ? decodeRecord<{ written: WrittenSetting[] }>(text, `${runtimeRecordPath} on ${host}`).written : [];

export const writtenFile = (written: readonly WrittenSetting[]): HostFile => ({
  path: runtimeRecordPath,
  content: encodeRecord({ written }),
});

const valueBefore = ({ before }: WrittenSetting): unknown =>
  before === undefined ? undefined : parse(before, { integersAsBigInt: true }).value;

/** `values` are the host's. A setting that has left `configuration` goes back to what it replaced. */
export function settingDifferences(
  values: Readonly<Record<string, string>>,
  written: readonly WrittenSetting[],
  configuration: Readonly<Table>,
): Difference[] {
  const settings = [...written.map((each) => ({ ...each, value: valueBefore(each) })), ...settingsIn(configuration)];
  const wanted = new Map(
    settings.map(({ keys, value }) => [nameOf(keys), value === undefined ? value : textOf(value)]),
  );
  return [...wanted].flatMap(([path, to]) => (values[path] === to ? [] : { path, from: values[path], to }));
}

/** YAML does not tell `1.0` from `1`, and containerd takes no integer for these. */
const floats: readonly unknown[] = ["pause_threshold", "sampling_ratio"];

/** The files are written with integers as `bigint`. */
export function typedForToml(value: unknown, key: string | undefined): unknown {
  if (Array.isArray(value)) return value.map((item) => typedForToml(item, key));
  if (isTable(value))
    return Object.fromEntries(Object.entries(value).map(([name, child]) => [name, typedForToml(child, name)]));
  return typeof value === "number" && Number.isInteger(value) && !floats.includes(key) ? BigInt(value) : value;
}

const keysIn = (document: Document, keys: Keys): Keys => inVersion(versionOf(document), keys);

/** Tables that it leaves empty go too. */
function remove(table: unknown, [key = "", ...rest]: Keys): void {
  if (!isTable(table)) return;
  if (rest.length > 0) remove(table[key], rest);
  if (rest.length === 0 || keysOf(table[key]).length === 0) delete table[key];
}

function withdraw(document: Document, written: WrittenSetting): void {
  const [keys, value] = [keysIn(document, written.keys), valueBefore(written)];
  if (value !== undefined) return put(document.root, { keys, value });
  // A runtime that the setting brought goes whole, with what keeladm has added to it.
  const isBrought = startsWith(written.keys, inHandler("runtime_type")) && keys.at(-2) !== "runc";
  remove(document.root, isBrought ? keys.slice(0, -1) : keys);
}

/** containerd would start, and only the pods of that runtime would fail or go without the option. */
function checkRuntimes(documents: readonly Document[], settings: readonly Setting[]): void {
  const [depth, defaultName] = [inHandler().length, inRuntime("containerd", "default_runtime_name")];
  for (const { keys, value } of settings) {
    const name = startsWith(keys, inHandler()) ? keys[depth - 1] : startsWith(keys, defaultName) ? value : undefined;
    if (typeof name !== "string") continue;
    const typeKeys = inRuntime("containerd", "runtimes", name, "runtime_type");
    const type =
      documents.map((each) => at(each.root, ...keysIn(each, typeKeys))).findLast(Boolean) ??
      (name === "runc" ? runcShim : undefined);
    if (!type) throw new KeeladmError(`runtime.configuration names the runtime ${name}, which has no runtime_type`);
    if (type === runcShim && keys[depth] === "options" && !runcOptions.includes(keys[depth + 1] ?? ""))
      throw new KeeladmError(`runc does not know ${nameOf(keys)}`, { hint: `It has ${runcOptions.join(", ")}.` });
  }
}

export interface SettingsRequest {
  readonly configuration: Readonly<Table>;
  readonly written: readonly WrittenSetting[];
  readonly desired: DesiredContainerd;
  readonly containerdVersion: string | undefined;
}

/** Returns those of `files` that change. Each setting goes into the file that has the last word on it. */
export function withSettings(
  files: readonly HostFile[],
  { configuration, written: earlier, desired, containerdVersion }: SettingsRequest,
): { files: HostFile[]; written: WrittenSetting[] } {
  const found = load(files);
  const documents = found.map(withLongNames);
  const [main] = documents;
  if (!main) return { files: [], written: [] };
  const [texts, withCri] = [documents.map((each) => asFile(each).content), new Set<Document>()];
  for (const each of earlier) {
    const document = documents.find(({ path }) => path === each.file);
    if (document) withdraw(document, each);
    if (document && isCri(each.keys[1])) withCri.add(document);
  }

  const settings = settingsIn(typedForToml(configuration, undefined));
  const places = settings.map(({ keys, value }) => {
    const depth = keys[0] === "plugins" && !mergesTables(containerdVersion) ? 2 : undefined;
    const document =
      documents.findLast((each) => at(each.root, ...keysIn(each, keys).slice(0, depth)) !== undefined) ?? main;
    return { document, keys: keysIn(document, keys), value };
  });
  const written = places.map(({ document, keys }): WrittenSetting => {
    const value = at(document.root, ...keys);
    const before = value === undefined ? undefined : stringify({ value }, { numbersAsFloat: true });
    return { file: document.path, keys: inVersion3(keys), before };
  });
  for (const place of places) put(place.document.root, place);
  checkRuntimes(documents, settings);
  for (const { document, keys } of places) if (isCri(keys[1])) withCri.add(document);
  for (const document of withCri) fitRuntimes(document, desired);
  // The cluster file has the last word, even on what keeladm sets for local hosts.
  for (const place of places) put(place.document.root, place);

  const changed = documents.filter((each, index) => asFile(each).content !== texts[index]);
  // Short names are read only while the main file names no version, so all files change theirs together.
  const renamed = documents.filter((each, index) => each !== found[index] || (each === main && !main.root.version));
  return { files: changed.length > 0 ? [...new Set([...changed, ...renamed])].map(asFile) : [], written };
}
