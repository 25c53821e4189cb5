import { posix } from "node:path";
import { parse } from "yaml";
import { differences, type Difference } from "./differences.ts";

interface Container {
  readonly command?: readonly unknown[];
  readonly args?: readonly unknown[];
  readonly volumeMounts?: readonly { readonly name: string; readonly mountPath: string; readonly subPath?: string }[];
}

export interface StaticPod {
  readonly metadata?: object;
  readonly spec?: {
    readonly containers?: readonly Container[];
    readonly volumes?: readonly { readonly name: string; readonly hostPath?: { readonly path: string } }[];
  };
}

/** What is not YAML, such as a list of tokens or a manifest that a hand has broken, counts as empty. */
export function parseLeniently(text: string): unknown {
  try {
    return parse(text, { uniqueKeys: false, logLevel: "error" }) ?? {};
  } catch {
    return {};
  }
}

export const parseStaticPod = (text: string): StaticPod => parseLeniently(text) as StaticPod;

export type Flag = readonly [name: string, value: string];

/** A value follows its flag after `=`, or as the next word. */
export function flagsOf({ spec }: StaticPod): Flag[] {
  const { command = [], args = [] } = spec?.containers?.[0] ?? {};
  const words = [...command, ...args].map(String);
  return words.flatMap((word, index): Flag[] => {
    const [, name, value] = /^--?([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    const next = words[index + 1];
    return name === undefined ? [] : [[name, value ?? (next === undefined || next.startsWith("-") ? "true" : next)]];
  });
}

/** Where on the host a path of the component's container lies. `undefined` if it is part of the image. */
export function hostPathOf({ spec }: StaticPod, path: string): string | undefined {
  const [mount] = (spec?.containers?.[0]?.volumeMounts ?? [])
    .filter(({ mountPath }) => !posix.relative(mountPath, path).startsWith(".."))
    .sort((a, b) => b.mountPath.length - a.mountPath.length);
  const source = spec?.volumes?.find(({ name }) => name === mount?.name)?.hostPath?.path;
  return mount && source && posix.join(source, mount.subPath ?? "", posix.relative(mount.mountPath, path));
}

/** Lists of named things become mappings, so that their order makes no difference and a change shows by name. */
function byName(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (!Array.isArray(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, byName(item)]));
  const items = value as { name?: unknown; value?: unknown }[];
  if (!items.every((item) => typeof item?.name === "string")) return value;
  return Object.fromEntries(items.map(({ name, ...rest }) => [name, rest.value ?? byName(rest)]));
}

function comparable(pod: StaticPod): object {
  const { containers: [{ command: _command, args: _args, ...container } = {}, ...sidecars] = [], ...spec } =
    pod.spec ?? {};
  const flags = new Map<string, string[]>();
  for (const [name, value] of flagsOf(pod)) flags.set(`--${name}`, [...(flags.get(`--${name}`) ?? []), value]);
  return {
    ...Object.fromEntries([...flags].map(([name, values]) => [name, values.join(",")])),
    ...(byName({ ...container, ...spec, sidecars, metadata: pod.metadata }) as object),
  };
}

/** etcd's first members and the length of the startup probe change with no edit. */
const isIncidental = ({ path }: Difference): boolean =>
  /^(--initial-cluster|startupProbe\.failureThreshold$)/.test(path);

const withoutFirstMembers = (manifest: string): string => manifest.replace(/^ +- --initial-cluster\S*=\S*\n/gm, "");

/** What would be lost if kubeadm wrote the manifest in use anew, with no change to its configuration. */
export function handEdits(inUse: string, generated: string): Difference[] {
  // Parsing them would add a twentieth to an idle run.
  if (inUse === "" || withoutFirstMembers(inUse) === withoutFirstMembers(generated)) return [];
  return differences(comparable(parseStaticPod(inUse)), comparable(parseStaticPod(generated))).filter(
    (difference) => !isIncidental(difference),
  );
}
