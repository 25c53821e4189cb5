import { createReadStream } from "node:fs";
import { mkdir, rename, rm, stat, symlink, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import * as z from "zod";
import { sha256, sha256Of, type Streamed } from "../clients/host/files.ts";
import { KeeladmError, messageOf, RefusedError } from "../errors.ts";
import { decodeRecord, encodeRecord } from "../stored.ts";
import { readMember, writeTar } from "../tar.ts";
import { architectures, runtimeParts, type RuntimeReleases, type Source } from "./source.ts";

const partSchema = z.object({
  /** An `image` is one of Kubernetes' own. Every node gets each `extra-image`. */
  kind: z.enum(["file", "os-packages", "image", "extra-image", "chart"]),
  name: z.string(),
  /** Of a part of the runtime, if that is its project's release. There is a containerd for each `runtime.version`. */
  version: z
    .string()
    .regex(/^\d+\.\d+\.\d+$/)
    .optional(),
  member: z.string().regex(/^parts\/\w[\w.-]*$/),
  size: z.number().int().nonnegative(),
  sha256: z.string().regex(/^[0-9a-f]{64}$/),
});

const manifestSchema = z.object({
  kubernetesVersion: z.string(),
  architecture: z.enum(architectures),
  imageRepository: z.string(),
  packagedImages: z.object({ repository: z.string(), etcdTag: z.string(), corednsTag: z.string() }).optional(),
  parts: z.array(partSchema),
});

export type BundlePart = z.output<typeof partSchema>;
export type BundleManifest = z.output<typeof manifestSchema>;

export interface Bundle extends BundleManifest {
  readonly path: string;
}

/** A bundle is a plain tar of these two and `parts/`, so that it can also be checked and used by hand. */
const [manifestName, checksumsName] = ["manifest.json", "SHA256SUMS"];

export interface Content extends Pick<BundlePart, "kind" | "name" | "version"> {
  readonly path: string;
}

/** `folder` is an empty one to work in. The bundle takes its name only when it is whole. */
export async function writeBundle(
  path: string,
  folder: string,
  header: Omit<BundleManifest, "parts">,
  contents: readonly Content[],
  signal: AbortSignal,
): Promise<Bundle> {
  await mkdir(join(folder, "parts"));
  const parts: BundlePart[] = [];
  for (const [index, { kind, name, version, path: source }] of contents.entries()) {
    signal.throwIfAborted();
    const member = `parts/${index}-${name.replace(/[^\w.-]+/g, "_").slice(0, 80)}`;
    await symlink(source, join(folder, member));
    const { size } = await stat(source);
    parts.push({
      kind,
      name,
      ...(version && { version }),
      member,
      size,
      sha256: await sha256Of(createReadStream(source)),
    });
  }
  const manifest = encodeRecord({ ...header, parts });
  const checksums = [{ member: manifestName, sha256: sha256(manifest) }, ...parts];
  await writeFile(join(folder, manifestName), manifest);
  await writeFile(join(folder, checksumsName), checksums.map((each) => `${each.sha256}  ${each.member}\n`).join(""));
  const draft = resolve(`${path}.${process.pid}.part`);
  const members = [checksumsName, ...checksums.map(({ member }) => member)];
  try {
    await writeTar(draft, folder, members, { signal });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
  return { ...header, parts, path };
}

const damaged = (path: string, why: string): Error =>
  new RefusedError(`${path} is damaged, or is not a keeladm bundle: ${why}`, {
    hint: "Copy it again, or make it anew.",
  });

const orDamaged = <T>(path: string, reading: Promise<T>): Promise<T> =>
  reading.catch((error: unknown) => Promise.reject(damaged(path, messageOf(error))));

/** Reads and checks the manifest alone. `path` is absolute. */
export async function openBundle(path: string, signal: AbortSignal): Promise<Bundle> {
  await stat(path).catch((cause: unknown) => {
    throw new KeeladmError(`cannot read the bundle: ${messageOf(cause)}`, { cause });
  });
  signal.throwIfAborted();
  const read = (member: string): Promise<string> => orDamaged(path, text(readMember(path, member)));
  const json = await read(manifestName);
  // First, so that a newer format is reported as that, whatever else has changed in it.
  const manifest = manifestSchema.safeParse(decodeRecord(json, `the manifest of ${path}`));
  if (!manifest.success) throw damaged(path, "its manifest is not a bundle's");
  if (!(await read(checksumsName)).includes(`${sha256(json)}  ${manifestName}`))
    throw damaged(path, "the checksum of its manifest is wrong");
  return { ...manifest.data, path };
}

export function streamOf({ path }: Bundle, { member, size }: BundlePart): Streamed {
  return { id: `${path} ${member}`, size, open: () => readMember(path, member) };
}

export async function verifyBundle(bundle: Bundle, signal: AbortSignal): Promise<void> {
  for (const part of bundle.parts) {
    signal.throwIfAborted();
    if ((await orDamaged(bundle.path, sha256Of(streamOf(bundle, part).open()))) !== part.sha256)
      throw damaged(bundle.path, `the checksum of ${part.name} is wrong`);
  }
}

/** With no `version`, the first of that name. */
export const partOf = (
  { parts }: BundleManifest,
  kind: BundlePart["kind"],
  name: string,
  version?: string,
): BundlePart | undefined =>
  parts.find((part) => part.kind === kind && part.name === name && (version === undefined || part.version === version));

export const releasesIn = (bundle: BundleManifest): RuntimeReleases =>
  Object.fromEntries(runtimeParts.map((name) => [name, partOf(bundle, "file", name)?.version]));

export function bundledSource(bundle: Bundle, containerd?: string): Source {
  const find = async (kind: BundlePart["kind"], name: string): Promise<Streamed> => {
    const version = name === "containerd" ? containerd : undefined;
    const part = partOf(bundle, kind, name, version);
    if (part) return streamOf(bundle, part);
    throw new KeeladmError(`the bundle ${bundle.path} does not hold ${[name, version ?? []].flat().join(" ")}`, {
      hint: remakeHint,
    });
  };
  return {
    packagedImages: bundle.packagedImages,
    file: (name) => ({ content: () => find("file", name), isPublic: true }),
    image: (name) => ({ content: () => find("image", name), isPublic: true }),
    etcdutl: () => find("file", "etcdutl"),
  };
}

export const remakeHint =
  "`keeladm bundle -f FILE` makes one for this cluster file, and --os and --arch name its hosts' kind.";
