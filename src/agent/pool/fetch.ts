import { readFile, rm } from "node:fs/promises";
import { gunzipSync } from "node:zlib";
import { sha256, writeFiles } from "../../clients/host/files.ts";
import { attempt, lastLines } from "../../clients/host/run.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { nodePaths } from "../../node/paths.ts";
import {
  agentObjectName,
  decodePoolDocument,
  poolObjectName,
  poolPath,
  unseal,
  type PoolDocument,
} from "../../resources/self-join/pool-document.ts";
import type { PoolRun } from "./context.ts";

const successorPath = nodePaths.poolAgent.replace(".mjs", "-next.mjs");

async function readBinary(api: KubeClient, name: string, key: string): Promise<string> {
  const { binaryData } = await api.send<{ binaryData?: Record<string, string> }>({
    path: poolPath(`configmaps/${name}`),
    seconds: 60,
  });
  return binaryData?.[key] ?? "";
}

/** Returns `undefined` if the document is for another pool agent, which has then been fetched and has done the work. */
export async function fetchDocument(run: PoolRun, api: KubeClient): Promise<PoolDocument | undefined> {
  const [sealed, key] = [
    await readBinary(api, poolObjectName(run.pool), "sealed"),
    await readFile(nodePaths.poolKey, "utf8"),
  ];
  let text: string;
  try {
    text = unseal(sealed, key);
  } catch (cause) {
    throw new KeeladmError(`this node's key does not open the document of the pool ${run.pool}: ${messageOf(cause)}`);
  }
  const { agentSha256 } = JSON.parse(text) as PoolDocument;
  if (agentSha256 === sha256(await readFile(run.program))) return decodePoolDocument(text, "the pool's document");
  await handOver(run, api, agentSha256);
  return undefined;
}

/** The new program takes the place of this one only once it has shown that it works. */
async function handOver({ host, log, program }: PoolRun, api: KubeClient, wanted: string): Promise<void> {
  if (program === successorPath) throw new KeeladmError("the pool's agent changed again during its update");
  const content = gunzipSync(Buffer.from(await readBinary(api, agentObjectName(wanted), "agent"), "base64"));
  if (sha256(content) !== wanted) throw new KeeladmError(`the new agent does not have the SHA-256 ${wanted}`);
  await writeFiles(host, [{ path: successorPath, content, mode: 0o644 }]);
  const { status, stderr } = await attempt(host, [process.execPath, successorPath], { onLine: (line) => log(line) });
  await rm(successorPath);
  if (status !== 0) throw new KeeladmError(["the new agent failed", ...lastLines(stderr, 8)].join("\n"));
}
