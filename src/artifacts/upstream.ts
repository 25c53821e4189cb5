import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join, posix } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { sha256 } from "../clients/host/files.ts";
import { script, type Host } from "../clients/host/host.ts";
import { attempt, run } from "../clients/host/run.ts";
import { unlessMissing } from "../errors.ts";
import { memoized } from "../memoized.ts";
import { downloadChecked, DownloadError, downloadsIn, downloadSmall, type Downloader } from "./download.ts";
import { publishedImage, pullImage, type PullOptions } from "./registry.ts";
import type { Architecture, FileName, Located, Origin, Publication } from "./source.ts";

/** What a host gets, and what those that keeladm installed earlier are raised to. */
export const pinnedReleases = { containerd: "2.3.4", runc: "1.4.3", "cni-plugins": "1.9.1", node: "24.16.0" } as const;

export interface Release {
  readonly version: string;
  readonly architecture: Architecture;
  readonly mirror?: string | undefined;
  /** In place of the pinned release. */
  readonly containerd?: string | undefined;
}

export interface ReleaseFile {
  readonly url: string;
  readonly checksumUrl: string;
}

/** For `etcd`, the release's version is etcd's own. */
export function releaseFile(name: FileName | "etcd", release: Release): ReleaseFile {
  const { version, architecture, mirror, containerd = pinnedReleases.containerd } = release;
  const at = (folder: string, file: string, checksums = `${file}.sha256`): ReleaseFile => ({
    url: `${mirror ?? "https:/"}/${folder}/${file}`,
    checksumUrl: `${mirror ?? "https:/"}/${folder}/${checksums}`,
  });
  const github = (project: string, tag: string): string => `github.com/${project}/releases/download/v${tag}`;
  const { runc, "cni-plugins": cni, node } = pinnedReleases;
  switch (name) {
    case "containerd": {
      // The other build needs a newer glibc than RHEL 9 has.
      const file = `containerd-static-${containerd}-linux-${architecture}.tar.gz`;
      return at(github("containerd/containerd", containerd), file, `${file}.sha256sum`);
    }
    case "runc":
      return at(github("opencontainers/runc", runc), `runc.${architecture}`, "runc.sha256sum");
    case "cni-plugins":
      return at(github("containernetworking/plugins", cni), `cni-plugins-linux-${architecture}-v${cni}.tgz`);
    case "node": {
      const file = `node-v${node}-linux-${architecture.replace("amd", "x")}.tar.gz`;
      return at(`nodejs.org/dist/v${node}`, file, "SHASUMS256.txt");
    }
    case "etcd":
      return at(github("etcd-io/etcd", version), `etcd-v${version}-linux-${architecture}.tar.gz`, "SHA256SUMS");
    default:
      return at(`dl.k8s.io/release/v${version}/bin/linux/${architecture}`, name);
  }
}

/** Reads a bare hash, or the file's line in the output of `sha256sum`, which may be signed. */
export function checksumIn(text: string, file: string): string | undefined {
  const entries = [...text.matchAll(/^([0-9a-f]{64})(?:[ \t]+\*?(\S+))?\s*?$/gm)];
  return entries.find(([, , name = file]) => posix.basename(name) === file)?.[1];
}

const noteOf = ({ home }: Downloader, { url }: ReleaseFile): string => join(downloadsIn(home), `${sha256(url)}.sha256`);

/** A release never changes, so a checksum that a download has borne out is kept, and a warm cache needs no network. */
async function checksumOf(downloader: Downloader, file: ReleaseFile): Promise<string> {
  const known = await unlessMissing(readFile(noteOf(downloader, file), "utf8"));
  const checksum = known ?? (await publishedChecksum(downloader, file));
  if (!checksum) throw new DownloadError(file.url, `${file.checksumUrl} holds no checksum for it`, false);
  return checksum;
}

async function downloadRelease(downloader: Downloader, file: ReleaseFile): Promise<string> {
  const [{ url }, note] = [file, noteOf(downloader, file)];
  const isNew = !existsSync(note);
  if (isNew) downloader.report(`downloading ${url}`);
  const checksum = await checksumOf(downloader, file);
  const path = await downloadChecked(downloader, { url }, checksum);
  if (isNew) await writeFileAtomic(note, checksum);
  return path;
}

const publicationOf = (downloader: Downloader, file: ReleaseFile): Publication => ({
  server: { url: file.checksumUrl },
  locate: memoized<void, Promise<Located>>(async () => ({
    downloads: [{ request: { url: file.url }, sha256: await checksumOf(downloader, file) }],
  })),
});

/** `undefined` where the release has no such file. */
export async function publishedChecksum(
  downloader: Downloader,
  { url, checksumUrl }: ReleaseFile,
): Promise<string | undefined> {
  return checksumIn(String(await downloadSmall(downloader, { url: checksumUrl })), posix.basename(url));
}

const extractScript = `
trap 'rm -f "$3.$$"' EXIT
tar -xzOf "$1" "$2" >"$3.$$"
mv "$3.$$" "$3"`;

async function downloadEtcdutl(downloader: Downloader, release: Release): Promise<string> {
  const file = releaseFile("etcd", release);
  const archive = await downloadRelease(downloader, file);
  const [member, path] = [`${posix.basename(file.url, ".tar.gz")}/etcdutl`, `${archive}.etcdutl`];
  await run(downloader.machine, script(extractScript, archive, member, path));
  return path;
}

/** The projects' own releases and images. */
export function upstream(downloader: Downloader, release: Release, options: Omit<PullOptions, "architecture">): Origin {
  const pull = { ...options, architecture: release.architecture };
  return {
    file: memoized((name) => downloadRelease(downloader, releaseFile(name, release))),
    image: memoized((name) => pullImage(downloader, name, pull)),
    published: {
      file: memoized((name) => publicationOf(downloader, releaseFile(name, release))),
      image: memoized((name) => publishedImage(downloader, name, pull)),
    },
    etcdutl: memoized((version) => downloadEtcdutl(downloader, { ...release, version })),
  };
}

/** One quick try, for a choice that should not keep the user waiting. */
export async function reachesUpstream(machine: Host, release: Release): Promise<boolean> {
  const { checksumUrl } = releaseFile("kubeadm", release);
  const flags = ["--disable", "--silent", "--fail", "--location", "--globoff", "--max-time", "5"];
  return (await attempt(machine, ["curl", ...flags, checksumUrl])).status === 0;
}
