import { createReadStream } from "node:fs";
import { access, constants, stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { streamedFile } from "../../clients/host/files.ts";
import { inTemporaryFolder } from "../../clients/host/this-machine.ts";
import type { RunOptions } from "../../engine/events.ts";
import { observe } from "../../engine/observe.ts";
import { reconcile } from "../../engine/reconcile.ts";
import { check } from "../../engine/resource.ts";
import { hasCode, messageOf, UsageError } from "../../errors.ts";
import { openToWrite } from "../../open-to-write.ts";
import { archivedImages } from "../../resources/images/archive.ts";
import { readMembers } from "../../resources/images/members.ts";
import { loadedImages } from "../../resources/images/resource.ts";
import { identityProblems } from "../../resources/machine/identity.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { displayName } from "../../spec/read-input.ts";
import { poolsNamed } from "../../state/named-node.ts";
import { finish, type ApplyResult } from "../results.ts";
import { inSession } from "../session.ts";

export interface LoadImageOptions extends RunOptions {
  /** By default, all. */
  readonly pools?: readonly string[] | undefined;
  /** Changes nothing. The result is then the plan. */
  readonly dryRun?: boolean | undefined;
}

export interface LoadImageResult extends ApplyResult {
  /** Their names in full. */
  readonly images: readonly string[];
}

/** Imports a Docker or an OCI archive, which may be gzipped, on the nodes. `-` is standard input. */
export async function loadImage(
  cluster: Cluster,
  path: string,
  options: LoadImageOptions = {},
): Promise<LoadImageResult> {
  const pools = options.pools?.length ? poolsNamed(cluster, options.pools) : cluster.pools;
  if (pools.every(({ selfJoin }) => selfJoin))
    throw new UsageError("SSH does not reach the nodes of a selfJoin pool", { hint: "Push the image to a registry." });
  return asFile(path, options.signal, async (file) => {
    const members = await readMembers(file, displayName(path), options.signal);
    const images = archivedImages(members, displayName(path));
    const archive = { content: await streamedFile(file), gzip: members.gzip, images };
    const resources = [
      check("machine", identityProblems),
      loadedImages(
        archive,
        pools.map(({ name }) => name),
      ),
    ];
    // It takes no lock, since it is in no other run's way, and an image may be just what a broken cluster lacks.
    return inSession(cluster, options, async (session) => {
      const driver = session.driver(observe);
      const result = finish(await reconcile(driver, { resources, needsLock: () => false }, options), driver, options);
      return { ...result, images: [...new Set(images.map(({ name }) => name))] };
    });
  });
}

/** Each node reads the archive anew, so what comes through a pipe is saved first. */
async function asFile<T>(
  path: string,
  signal: AbortSignal | undefined,
  work: (file: string) => Promise<T>,
): Promise<T> {
  const unreadable = (cause: unknown): never => {
    signal?.throwIfAborted();
    if (hasCode(cause, "ENOENT"))
      throw new UsageError(`${path} does not exist`, {
        hint: "This takes an archive. For an image that Docker has: docker save NAME:TAG | keeladm image load -",
      });
    throw new UsageError(`cannot read ${displayName(path)}: ${messageOf(cause)}`, { cause });
  };
  const found = path === "-" ? undefined : await access(path, constants.R_OK).then(() => stat(path), unreadable);
  if (found?.isFile()) return work(path);
  if (found?.isDirectory())
    throw new UsageError(`${path} is a folder`, {
      hint: "For an OCI layout: tar -C FOLDER -c . | keeladm image load -",
    });
  return inTemporaryFolder(async (folder) => {
    const copy = join(folder, "image");
    const file = await openToWrite(copy);
    await pipeline(found ? createReadStream(path) : process.stdin, file, { signal }).catch(unreadable);
    return work(copy);
  });
}
