import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { messageOf, UsageError } from "../errors.ts";
import type { Secret } from "./cluster.ts";

export function resolvePath(path: string, directory: string): string {
  return path.startsWith("~/") ? join(homedir(), path.slice(2)) : resolve(directory, path);
}

/** Reads a one-line secret. The line ending that an editor or `echo` leaves is not part of it. */
export async function readSecret(secret: Secret, directory: string): Promise<string> {
  const source = "fromEnv" in secret ? `the environment variable ${secret.fromEnv}` : secret.fromFile;
  const text = "fromEnv" in secret ? process.env[secret.fromEnv] : await readText(resolvePath(source, directory));
  const value = text?.replace(/(?<![\r\n])[\r\n]+$/, "");
  if (!value) throw new UsageError(`${source} should hold a secret, but is empty or not set`);
  if (/[\r\n]/.test(value)) throw new UsageError(`${source} should hold a secret on one line, but has several`);
  return value;
}

async function readText(path: string): Promise<string> {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path));
  } catch (cause) {
    throw new UsageError(`cannot read the secret in ${path}: ${messageOf(cause)}`, { cause });
  }
}
