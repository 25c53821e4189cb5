import { existsSync } from "node:fs";
import { link, mkdir, mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { sha256, type HostFile } from "../clients/host/files.ts";
import { KeeladmError } from "../errors.ts";
import { memoized } from "../memoized.ts";
import { writeTar } from "../tar.ts";
import { downloadChecked, downloadsIn, downloadSmall, type Downloader, type Request } from "./download.ts";
import { parseImageName, type ImageName } from "./image-name.ts";
import { authorizedFor, usualAccess, type Authorized, type RegistryAccess } from "./registry-access.ts";
import { registryCaPath } from "./runtime-files.ts";
import type { Architecture, Located, Publication } from "./source.ts";

export interface PullOptions {
  readonly architecture: Architecture;
  readonly registries: readonly RegistryAccess[];
  /** Asks the registry even for a cached image, since a tag may have moved. */
  readonly refresh?: boolean;
}

const descriptor = z.object({ digest: z.string().regex(/^sha256:[0-9a-f]{64}$/), size: z.number() });
const platform = z.object({ os: z.string(), architecture: z.string(), variant: z.string().optional() });
const anyType = z.string().optional();
const manifestSchema = z.union([
  z.object({ mediaType: anyType, config: descriptor, layers: z.array(descriptor) }),
  z.object({ mediaType: anyType, manifests: z.array(descriptor.extend({ platform: platform.optional() })) }),
]);

const [ociIndex, ociManifest] = ["index", "manifest"].map((kind) => `application/vnd.oci.image.${kind}.v1+json`);
const dockerTypes = ["list.v2", "v2"].map((kind) => `application/vnd.docker.distribution.manifest.${kind}+json`);
const accepted = [ociIndex, ociManifest, ...dockerTypes].join(", ");

const hexOf = (digest: string): string => digest.slice("sha256:".length);

interface Pull {
  readonly downloader: Downloader;
  readonly name: ImageName;
  readonly architecture: Architecture;
  readonly get: Authorized;
}

/** An OCI layout for one architecture. It keeps the registry's own manifests, so that a pod can name the image by digest. */
interface Layout {
  /** All but the layers. */
  readonly files: HostFile<string | Uint8Array>[];
  /** Their sizes, by their digests. An image may have one twice. */
  readonly layers: ReadonlyMap<string, number>;
}

const accessTo = ({ host }: ImageName, { registries }: PullOptions): RegistryAccess =>
  registries.find((each) => each.host === host) ?? usualAccess(host);

function pullOf(downloader: Downloader, name: ImageName, options: PullOptions): Pull {
  const get = authorizedFor(downloader, accessTo(name, options), name.repository);
  return { downloader, name, architecture: options.architecture, get };
}

const blobPath = (digest: string): string => `blobs/sha256/${hexOf(digest)}`;
const limitedTo = (size: number, request: Request): Request => ({ ...request, maxBytes: Math.max(size, 1024 * 1024) });

const downloadBlob = ({ downloader, get }: Pull, digest: string, size: number): Promise<string> =>
  get(`blobs/${digest}`, (request) => downloadChecked(downloader, limitedTo(size, request), hexOf(digest)));

/** Returns the path of an OCI archive. */
export async function pullImage(downloader: Downloader, text: string, options: PullOptions): Promise<string> {
  const name = parseImageName(text);
  const key = `${accessTo(name, options).url} ${name.full} ${options.architecture}`;
  const archive = join(downloadsIn(downloader.home), `${sha256(key)}.tar`);
  if (!options.refresh && existsSync(archive)) return archive;

  downloader.report(`downloading ${name.full}`);
  const pull = pullOf(downloader, name, options);
  const { files, layers } = await layoutOf(pull);
  const folder = await mkdtemp(`${archive}.part-`);
  try {
    await mkdir(join(folder, "blobs/sha256"), { recursive: true });
    for (const { path, content } of files) await writeFile(join(folder, path), content);
    for (const [digest, size] of layers)
      await link(await downloadBlob(pull, digest, size), join(folder, blobPath(digest)));
    const draft = join(folder, "archive");
    await writeTar(draft, folder, ["oci-layout", "index.json", "blobs"], { signal: downloader.signal });
    await rename(draft, archive);
    return archive;
  } finally {
    await rm(folder, { recursive: true });
  }
}

/** A host has the registry's CA where its containerd reads it. */
export function publishedImage(downloader: Downloader, text: string, options: PullOptions): Publication {
  const name = parseImageName(text);
  const { url, host, ca } = accessTo(name, options);
  const caFile = ca && registryCaPath(host);
  return {
    server: { url, caFile },
    locate: memoized<void, Promise<Located>>(async () => {
      const pull = pullOf(downloader, name, options);
      const { files, layers } = await layoutOf(pull);
      const downloads = [...layers].map(([digest, size]) =>
        pull.get(`blobs/${digest}`, async (request) => ({
          request: { ...limitedTo(size, request), caFile },
          sha256: hexOf(digest),
        })),
      );
      return { layout: files, downloads: await Promise.all(downloads) };
    }),
  };
}

async function layoutOf(pull: Pull): Promise<Layout> {
  const { root, files, layers } = await readManifest(pull, pull.name.reference);
  const manifests = [{ ...root, annotations: { "io.containerd.image.name": pull.name.full } }];
  const index = { path: "index.json", content: JSON.stringify({ schemaVersion: 2, manifests }) };
  const marker = { path: "oci-layout", content: JSON.stringify({ imageLayoutVersion: "1.0.0" }) };
  return { files: [marker, index, ...files], layers };
}

/** Follows a manifest to all that it names for this architecture. `root` is its own descriptor. */
async function readManifest(pull: Pull, reference: string): Promise<Layout & { readonly root: object }> {
  const { downloader, name, architecture, get } = pull;
  const refuse = (why: string): Error => new KeeladmError(`the image ${name.full} ${why}`);
  const bytes = await get(`manifests/${reference}`, (request) =>
    downloadSmall(downloader, { ...request, headers: { ...request.headers, Accept: accepted } }),
  );
  const digest = `sha256:${sha256(bytes)}`;
  if (reference.startsWith("sha256:") && reference !== digest) throw refuse("does not match its digest");
  const manifest = await new Response(bytes)
    .json()
    .then((value) => manifestSchema.parse(value))
    .catch(() => Promise.reject(refuse("has a manifest that is neither Docker's second format nor OCI's")));
  const file = { path: blobPath(digest), content: bytes };
  const mediaType = manifest.mediaType ?? ("manifests" in manifest ? ociIndex : ociManifest);
  const root = { mediaType, digest, size: bytes.length };

  if ("manifests" in manifest) {
    // A build for a later variant, such as amd64/v3, is not what containerd looks for.
    const own = manifest.manifests.find(
      ({ platform: each }) =>
        each?.os === "linux" && each.architecture === architecture && /^(v1|v?8)?$/.test(each.variant ?? ""),
    );
    if (!own) throw refuse(`has no build for linux/${architecture}`);
    const { files, layers } = await readManifest(pull, own.digest);
    return { root, files: [file, ...files], layers };
  }
  const config = await readFile(await downloadBlob(pull, manifest.config.digest, manifest.config.size));
  const built = platform.safeParse(JSON.parse(String(config)));
  if (built.data?.architecture !== architecture) throw refuse(`has no build for linux/${architecture}`);
  return {
    root,
    files: [file, { path: blobPath(manifest.config.digest), content: config }],
    layers: new Map(manifest.layers.map((layer) => [layer.digest, layer.size])),
  };
}
