// The files of the node that the agent runs on. Any of them may be missing.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { unlessMissing } from "../errors.ts";
import { nodePaths } from "../node/paths.ts";
import type { NodeRecord } from "../node/records.ts";
import { decodeRecord } from "../stored.ts";

export const readOrEmpty = async (path: string): Promise<string> => (await unlessMissing(readFile(path, "utf8"))) ?? "";

export async function readRecord<T extends object>(path: string, newest?: number): Promise<T | undefined> {
  const text = await unlessMissing(readFile(path, "utf8"));
  return text === undefined ? undefined : decodeRecord<T>(text, path, newest);
}

/** `undefined` until the node has joined. */
export const readNodeRecord = (): Promise<NodeRecord | undefined> => readRecord(nodePaths.record);

export const joinsByItself = (): boolean => existsSync(nodePaths.poolAgent);
