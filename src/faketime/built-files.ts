import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { hasCode, KeeladmError } from "../errors.ts";

/** What the build leaves in dist/faketime/. The last two are compiled from native/. */
export const builtFiles = ["webhook.mjs", "preload.so", "shift"] as const;
export type BuiltFile = (typeof builtFiles)[number];

/** Gzipped and in base64, as they travel in a pod's spec. */
export interface PodPrograms {
  readonly preload: string;
  readonly shift: string;
}

const packageFolder = (): string => dirname(createRequire(import.meta.url).resolve("#faketime/webhook.mjs"));

export function readBuiltFile(name: BuiltFile, folder: string = packageFolder()): Buffer {
  try {
    return readFileSync(join(folder, name));
  } catch (error) {
    if (!hasCode(error, "ENOENT")) throw error;
    throw new KeeladmError("this copy of keeladm was built with no C compiler, so it lacks fake time's library", {
      hint: "Build it on x86-64 Linux with cc installed, or install a package that `npm pack` made there.",
    });
  }
}

export function readPodPrograms(folder?: string): PodPrograms {
  const packed = (name: BuiltFile): string => gzipSync(readBuiltFile(name, folder), { level: 9 }).toString("base64");
  return { preload: packed("preload.so"), shift: packed("shift") };
}
