import { isUtf8 } from "node:buffer";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { LineCounter, parseAllDocuments } from "yaml";
import * as z from "zod";
import type { Manifest } from "../../clients/kube/objects.ts";
import { messageOf, UsageError } from "../../errors.ts";
import { limits } from "../../spec/limits.ts";
import { readAtMost } from "../../spec/read-input.ts";
import { normalised } from "../../spec/syntax.ts";
import { describeYamlError, likeKubectl } from "./yaml-dialect.ts";

const shape = z.looseObject({
  apiVersion: z.string().regex(/^([\w.-]+\/)?v\w+$/),
  kind: z.string().min(1),
  metadata: z.looseObject({ name: z.string().min(1), namespace: z.string().nullish() }),
});

/** The objects of a file, or of a folder's YAML and JSON files in the order of their names. */
export async function readManifests(path: string): Promise<Manifest[]> {
  const paths = (await stat(path)).isDirectory()
    ? (await readdir(path))
        .filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name))
        .sort()
        .map((name) => join(path, name))
    : [path];
  const objects: Manifest[] = [];
  for (const file of paths) {
    const bytes = await readAtMost(file, limits.manifestBytes);
    if (!bytes) throw new UsageError(`${file} is larger than the limit of 16 MiB`);
    if (!isUtf8(bytes)) throw new UsageError(`${file} is not UTF-8 text; save it as UTF-8`);
    for (const object of parseManifests(bytes.toString(), file)) objects.push(object);
  }
  if (objects.length === 0) throw new UsageError(`${path} holds no Kubernetes object`);
  return objects;
}

/** No error quotes the text, which may be a Secret's. */
export function* parseManifests(text: string, file: string): Generator<Manifest> {
  const lineCounter = new LineCounter();
  const invalid = (offset: number, why: string): Error => {
    const { line, col } = lineCounter.linePos(offset);
    return new UsageError(`${file}:${line}:${col}: ${why}`);
  };
  const options = { version: "1.1", customTags: likeKubectl, lineCounter, prettyErrors: false } as const;
  const source = normalised(text);
  for (const document of parseAllDocuments(source, options)) {
    const [error] = document.errors;
    if (error) throw invalid(error.pos[0], describeYamlError(error, source));
    const start = document.contents?.range[0] ?? 0;
    let value: { kind?: unknown; items?: unknown } | null;
    try {
      value = document.toJS() as typeof value;
    } catch (cause) {
      throw invalid(start, messageOf(cause).replace(/:.*/, ""));
    }
    if (value === null) continue;
    for (const item of String(value.kind).endsWith("List") && Array.isArray(value.items) ? value.items : [value]) {
      const [issue] = shape.safeParse(item).error?.issues ?? [];
      if (issue) throw invalid(start, `this is not a Kubernetes object: check its ${issue.path.join(".") || "layout"}`);
      yield item as Manifest;
    }
  }
}
