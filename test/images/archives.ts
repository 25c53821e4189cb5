import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ownArchitecture } from "../../src/artifacts/source.ts";
import { sha256 } from "../../src/clients/host/files.ts";
import { writeTar } from "../../src/tar.ts";

const bytesOf = (content) => (Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content)));

/** Writes an archive into `folder`, and returns its path. A file that is no buffer is written as JSON. */
export async function archiveOf(folder, files, { gzip = false } = {}) {
  const work = mkdtempSync(join(folder, "archive-"));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(work, name)), { recursive: true });
    writeFileSync(join(work, name), bytesOf(content));
  }
  await writeTar(`${work}.tar`, work, Object.keys(files), { gzip });
  return `${work}.tar`;
}

const emptyLayer = Buffer.alloc(1024);

const configOf = (layers, platform) => ({
  os: "linux",
  architecture: ownArchitecture,
  ...platform,
  config: { Env: ["PATH=/usr/local/bin:/bin"] },
  rootfs: { type: "layers", diff_ids: layers.map((layer) => `sha256:${sha256(layer)}`) },
});

/** The files that `docker save` wrote before Docker 25. */
export const dockerFiles = (tags, { layers = [emptyLayer], platform = {} } = {}) => ({
  ...Object.fromEntries(layers.map((layer, index) => [`${index}/layer.tar`, layer])),
  "config.json": configOf(layers, platform),
  "manifest.json": [{ Config: "config.json", RepoTags: tags, Layers: layers.map((_, index) => `${index}/layer.tar`) }],
});

/** An OCI layout with one index of images. Those for the platforms in `absent` are listed, and their blobs left out. */
export function ociFiles(annotations, { layers = [emptyLayer], platforms = [{}], absent = [] } = {}) {
  const files = { "oci-layout": { imageLayoutVersion: "1.0.0" } };
  const blob = (kind, content, isHeld = true) => {
    const bytes = bytesOf(content);
    if (isHeld) files[`blobs/sha256/${sha256(bytes)}`] = bytes;
    return { mediaType: `application/vnd.oci.image.${kind}`, digest: `sha256:${sha256(bytes)}`, size: bytes.length };
  };
  const manifests = [...absent, ...platforms].map((platform) => {
    const [config, isHeld] = [configOf(layers, platform), platforms.includes(platform)];
    const manifest = {
      schemaVersion: 2,
      config: blob("config.v1+json", config, isHeld),
      layers: layers.map((layer) => blob("layer.v1.tar", layer, isHeld)),
    };
    const { os, architecture, variant } = config;
    return { ...blob("manifest.v1+json", manifest, isHeld), platform: { os, architecture, variant } };
  });
  const index = blob("index.v1+json", { schemaVersion: 2, manifests });
  return { ...files, "index.json": { schemaVersion: 2, manifests: [{ ...index, annotations }] } };
}

export const namedAs = (reference) => ({ "org.opencontainers.image.ref.name": reference });
