import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdir, readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import pRetry from "p-retry";
import { sha256Of } from "../clients/host/files.ts";
import type { Host } from "../clients/host/host.ts";
import { attempt, lastLines, type Result } from "../clients/host/run.ts";
import { KeeladmError, unlessMissing } from "../errors.ts";
import type { Builder } from "./cache.ts";
import type { Proxy } from "./proxy.ts";

/** Its `machine` has the proxy in its environment. */
export interface Downloader extends Builder {
  readonly signal: AbortSignal;
}

export interface Request {
  readonly url: string;
  /** An Authorization header does not follow a redirect to another host. */
  readonly headers?: Readonly<Record<string, string>>;
  readonly caFile?: string | undefined;
  /** By default 4 GiB. */
  readonly maxBytes?: number;
  /** It gives up after 30 s below this. By default, only if nothing comes at all. */
  readonly minBytesPerSecond?: number;
  /** For a host, whose commands have none in their environment. */
  readonly proxy?: Proxy | undefined;
}

export class DownloadError extends KeeladmError {
  override readonly name: string = "DownloadError";
  /** Whether another try may help. */
  readonly passing: boolean;
  readonly status: number | undefined;
  /** The WWW-Authenticate header. */
  readonly challenge: string | undefined;

  constructor(url: string, why: string, passing: boolean, status?: number, challenge?: string) {
    super(`cannot download ${url.replace(/\?.*/, "")}: ${why}`, {
      hint: "The file's artifacts can name a mirror, a proxy, logins, or a bundle from `keeladm bundle`.",
    });
    [this.passing, this.status, this.challenge] = [passing, status, challenge];
  }
}

/** curl's statuses for a connection that could not be made, or broke. */
const passingFailures = new Set([7, 16, 18, 28, 35, 52, 55, 56, 92]);
const smallBytes = 4 * 1024 * 1024;
const tries = 4;

export const downloadsIn = (home: string): string => join(home, "cache", "downloads");

/** curl does the work, for its proxies and redirects. Its settings go on standard input, since they may hold a login. */
function curl(machine: Host, request: Request, path: string, flags: string): Promise<Result> {
  const { url, headers = {}, caFile, maxBytes = 4 * 1024 ** 3, proxy } = request;
  const settings = [
    ["url", url],
    ["output", path],
    ["max-filesize", `${maxBytes}`],
    ["proto-redir", url.startsWith("https:") ? "=https" : "=http,https"],
    ...(caFile ? [["cacert", caFile]] : []),
    ...Object.entries(proxy ? { proxy: proxy.url, noproxy: proxy.exceptions.join(",") } : {}),
    ...Object.entries(headers).map(([name, value]) => ["header", `${name}: ${value}`]),
  ];
  const input = settings.map(([name, value]) => `${name} = ${JSON.stringify(value)}\n`).join("");
  return attempt(machine, ["curl", "--disable", "-sS", "--globoff", ...flags.split(" "), "--config", "-"], { input });
}

/** One quick try. Any answer counts, and a machine with no curl gets none. */
export async function isAnswered(machine: Host, request: Request): Promise<boolean> {
  return (await curl(machine, request, "/dev/null", "--head --max-time 5")).status === 0;
}

export async function transfer(machine: Host, request: Request, path: string): Promise<void> {
  const { url, minBytesPerSecond = 1 } = request;
  const flags = `--location --connect-timeout 15 --speed-limit ${minBytesPerSecond} --speed-time 30 --dump-header -`;
  const { status, stdout, stderr } = await curl(machine, request, path, flags);
  if (status !== 0) throw new DownloadError(url, lastLines(stderr, 20)[0]?.trim() ?? "", passingFailures.has(status));
  // The answers of a proxy and of redirects come first.
  const answer = stdout.split(/^HTTP\/\S+ /m).at(-1) ?? "";
  const code = Number.parseInt(answer);
  if (code === 200) return;
  const challenge = /^www-authenticate: *(.*)/im.exec(answer)?.[1];
  throw new DownloadError(url, `the server answers ${code}`, code >= 500 || [408, 429].includes(code), code, challenge);
}

/** `take` gets the finished transfer under a name that nothing else looks for. */
async function retried<T>(downloader: Downloader, request: Request, take: (draft: string) => Promise<T>): Promise<T> {
  const draft = join(downloadsIn(downloader.home), `${randomUUID()}.part`);
  await mkdir(downloadsIn(downloader.home), { recursive: true, mode: 0o700 });
  try {
    return await pRetry(() => transfer(downloader.machine, request, draft).then(() => take(draft)), {
      retries: tries - 1,
      minTimeout: 300,
      signal: downloader.signal,
      shouldRetry: ({ error }) => error instanceof DownloadError && error.passing,
    });
  } finally {
    await rm(draft, { force: true });
  }
}

/** For a checksum, a manifest or a token. */
export function downloadSmall(downloader: Downloader, request: Request): Promise<Buffer> {
  return retried(downloader, { ...request, maxBytes: smallBytes }, (draft) => readFile(draft));
}

/** Returns the path of the cached file with this SHA-256. One that is there already is checked again. */
export async function downloadChecked(downloader: Downloader, request: Request, sha256: string): Promise<string> {
  const path = join(downloadsIn(downloader.home), sha256);
  if ((await unlessMissing(sha256Of(createReadStream(path)))) === sha256) return path;
  await retried(downloader, request, async (draft) => {
    const found = await sha256Of(createReadStream(draft));
    if (found !== sha256)
      throw new DownloadError(request.url, `its SHA-256 is ${found}, and should be ${sha256}`, true);
    await rename(draft, path);
  });
  return path;
}
