import { existsSync } from "node:fs";
import { link, mkdir, mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { sha256 } from "../clients/host/files.ts";
import { KeeladmError } from "../errors.ts";
import { writeTar } from "../tar.ts";
import { downloadChecked, downloadsIn, downloadSmall, type Downloader } from "./download.ts";
import { parseImageName, type ImageName } from "./image-name.ts";
import { authorizedFor, usualAccess, type Authorized, type RegistryAccess } from "./registry-access.ts";
import type { Architecture } from "./source.ts";

export interface PullOptions {
  readonly architecture: Architecture;
  readonly registries: readonly RegistryAccess[];
  /** Asks the registry even for a cached image, since a tag may have moved. */
  readonly refresh?: boolean;
}

const descriptor = z.object({ digest: z.string().regex(/^sha256:[0-9a-f]{64}$/), size: z.number() });
const platform = z.object({ os: z.string(), architecture: z.string(), variant: z.string().optional() });
const mediaType = z.string().optional();
const manifestSchema = z.union([
  z.object({ mediaType, config: descriptor, layers: z.array(descriptor) }),
  z.object({ mediaType, manifests: z.array(descriptor.extend({ platform: platform.optional() })) }),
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
  /** Where the archive's blobs are gathered. */
  readonly blobs: string;
}

/** Returns the path of an OCI archive. It keeps the registry's own manifests, so that a pod can name the image by digest. */
export async function pullImage(downloader: Downloader, text: string, options: PullOptions): Promise<string> {
  const { architecture, registries, refresh } = options;
  const name = parseImageName(text);
  const access = registries.find(({ host }) => host === name.host) ?? usualAccess(name.host);
  const archive = join(downloadsIn(downloader.home), `${sha256(`${access.url} ${name.full} ${architecture}`)}.tar`);
  if (!refresh && existsSync(archive)) return archive;

  downloader.report(`downloading ${name.full}`);
  await mkdir(downloadsIn(downloader.home), { recursive: true, mode: 0o700 });
  const layout = await mkdtemp(`${archive}.part-`);
  try {
    const blobs = join(layout, "blobs/sha256");
    await mkdir(blobs, { recursive: true });
    const get = authorizedFor(downloader, access, name.repository);
    const root = await pullManifest({ downloader, name, architecture, get, blobs }, name.reference);
    const manifests = [{ ...root, annotations: { "io.containerd.image.name": name.full } }];
    await writeFile(join(layout, "index.json"), JSON.stringify({ schemaVersion: 2, manifests }));
    await writeFile(join(layout, "oci-layout"), JSON.stringify({ imageLayoutVersion: "1.0.0" }));
    const draft = join(layout, "archive");
    await writeTar(draft, layout, ["oci-layout", "index.json", "blobs"], { signal: downloader.signal });
    await rename(draft, archive);
    return archive;
  } finally {
    await rm(layout, { recursive: true });
  }
}

/** Gathers a manifest and all that it names for this architecture, and returns its descriptor. */
async function pullManifest(pull: Pull, reference: string): Promise<object> {
  const { downloader, name, architecture, get, blobs } = pull;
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
  await writeFile(join(blobs, hexOf(digest)), bytes);

  if ("manifests" in manifest) {
    // A build for a later variant, such as amd64/v3, is not what containerd looks for.
    const own = manifest.manifests.find(
      ({ platform: each }) =>
        each?.os === "linux" && each.architecture === architecture && /^(v1|v?8)?$/.test(each.variant ?? ""),
    );
    if (!own) throw refuse(`has no build for linux/${architecture}`);
    await pullManifest(pull, own.digest);
  } else {
    // An image may have one layer twice.
    for (const [blob, size] of new Map([manifest.config, ...manifest.layers].map((each) => [each.digest, each.size]))) {
      const path = await get(`blobs/${blob}`, (request) =>
        downloadChecked(downloader, { ...request, maxBytes: Math.max(size, 1024 * 1024) }, hexOf(blob)),
      );
      await link(path, join(blobs, hexOf(blob)));
    }
    const built = platform.safeParse(JSON.parse(await readFile(join(blobs, hexOf(manifest.config.digest)), "utf8")));
    if (built.data?.architecture !== architecture) throw refuse(`has no build for linux/${architecture}`);
  }
  return {
    mediaType: manifest.mediaType ?? ("manifests" in manifest ? ociIndex : ociManifest),
    digest,
    size: bytes.length,
  };
}
