// What containerd would make of a Docker or an OCI archive.
import { posix } from "node:path";
import * as z from "zod";
import { parseImageName } from "../../artifacts/image-name.ts";
import { UsageError } from "../../errors.ts";
import { saveHint, type Members } from "./members.ts";

export interface ArchivedImage {
  /** In full, as the kubelet asks for it. */
  readonly name: string;
  /** containerd takes an OCI archive's names as they are, such as `web:1`, and no pod would find that. */
  readonly importedAs: string;
  /** Those whose layers the archive holds, as `linux/amd64`. */
  readonly platforms: readonly string[];
}

const platformSchema = z.object({ os: z.string(), architecture: z.string(), variant: z.string().nullish() });
const descriptorSchema = z.object({
  digest: z.string(),
  platform: platformSchema.nullish(),
  annotations: z.record(z.string(), z.string()).nullish(),
});
/** An index has the first, and a manifest the others. */
const ociSchema = z.object({
  manifests: z.array(descriptorSchema).nullish(),
  config: descriptorSchema.optional(),
  layers: z.array(descriptorSchema).nullish(),
});
const dockerSchema = z.array(
  z.object({ Config: z.string(), RepoTags: z.array(z.string()).nullish(), Layers: z.array(z.string()).nullish() }),
);

type Descriptor = z.output<typeof descriptorSchema>;
type Read = <T>(name: string, schema: z.ZodType<T>) => T;

/** The first variant of an architecture is the one that goes without saying. */
function platformOf({ os, architecture, variant }: z.output<typeof platformSchema>): string {
  const full = [os, architecture, variant || []].flat().join("/");
  return full.replace(/(?<=amd64)\/v1$|(?<=arm64)\/v?8(\.0)?$/, "");
}

/** Those that have a name. containerd keeps no other. */
export function archivedImages(members: Members, shown: string): ArchivedImage[] {
  const read: Read = (name, schema) => {
    try {
      return schema.parse(JSON.parse(members.documents.get(name) ?? ""));
    } catch (cause) {
      throw new UsageError(`${shown} is damaged: its ${name.slice(0, 100)} is missing or not valid`, { cause });
    }
  };
  // A Docker of today writes both, and containerd then goes by the first.
  const reader = members.names.has("oci-layout") ? ociImages : members.names.has("manifest.json") && dockerImages;
  if (!reader)
    throw new UsageError(`${shown} is not an image archive, since it has neither manifest.json nor oci-layout`, {
      hint: `${saveHint} What \`docker export\` writes is a container's files, and no image.`,
    });
  const images = reader(members.names, read);
  if (images.length === 0)
    throw new UsageError(`${shown} holds no image that has a name, so no pod could ask for it`, {
      hint: "Save it by name and not by ID: `docker save NAME:TAG`, or `skopeo copy SOURCE oci-archive:FILE:NAME:TAG`.",
    });
  const hollow = images.find(({ platforms }) => platforms.length === 0);
  if (hollow) throw new UsageError(`${shown} names ${hollow.name}, but lacks some of its layers`, { hint: saveHint });
  return images;
}

function dockerImages(names: Members["names"], read: Read): ArchivedImage[] {
  return read("manifest.json", dockerSchema).flatMap(({ Config, RepoTags, Layers }) => {
    const isWhole = (Layers ?? []).every((layer) => names.has(posix.normalize(layer)));
    const platforms = isWhole ? [platformOf(read(posix.normalize(Config), platformSchema))] : [];
    return (RepoTags ?? [])
      .map((tag) => parseImageName(tag).full)
      .map((name) => ({ name, importedAs: name, platforms }));
  });
}

function ociImages(names: Members["names"], read: Read): ArchivedImage[] {
  const pathOf = ({ digest }: Descriptor): string => `blobs/${digest.replace(":", "/")}`;
  // An index lists every platform that the image was published for, and the archive often has just one of them.
  const platformsOf = (root: Descriptor): string[] => {
    const [found, platforms] = [new Map([[pathOf(root), root]]), new Set<string>()];
    for (const [path, { platform }] of found) {
      if (!names.has(path)) continue;
      const { manifests, config, layers } = read(path, ociSchema);
      for (const inner of manifests ?? []) found.set(pathOf(inner), inner);
      if (config && [config, ...(layers ?? [])].every((blob) => names.has(pathOf(blob))))
        platforms.add(platformOf(platform ?? read(pathOf(config), platformSchema)));
    }
    // That is how a build's attestations are listed.
    return [...platforms].filter((platform) => platform !== "unknown/unknown");
  };
  return (read("index.json", ociSchema).manifests ?? []).flatMap((descriptor) => {
    const { "io.containerd.image.name": own, "org.opencontainers.image.ref.name": reference = "" } =
      descriptor.annotations ?? {};
    // The reference may be a bare tag.
    const importedAs = own ?? (/[/:@]/.test(reference) ? reference : undefined);
    return importedAs ? { name: parseImageName(importedAs).full, importedAs, platforms: platformsOf(descriptor) } : [];
  });
}
