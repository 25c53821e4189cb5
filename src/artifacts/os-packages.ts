import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { script, type Host } from "../clients/host/host.ts";
import { attempt, run } from "../clients/host/run.ts";
import { unlessMissing, UsageError } from "../errors.ts";
import { writeTar } from "../tar.ts";
import debianScript from "./scripts/make-apt-repository.sh";
import type { Architecture } from "./source.ts";

export type OsFamily = "debian" | "rhel";

export interface OperatingSystem {
  /** As `debian-13`, `ubuntu-24.04`, or `rhel-9` for any of that family. */
  readonly name: string;
  /** `undefined` where keeladm cannot install packages. */
  readonly family: OsFamily | undefined;
}

export function parseOsRelease(text: string): OperatingSystem {
  const { ID = "linux", ID_LIKE = "", VERSION_ID = "" } = parseEnv(text) as Record<string, string | undefined>;
  const kin = [ID, ...ID_LIKE.split(" ")];
  if (kin.includes("rhel") || ID === "ol") return { name: `rhel-${VERSION_ID.split(".")[0]}`, family: "rhel" };
  const family = kin.includes("debian") || kin.includes("ubuntu") ? "debian" : undefined;
  return { name: VERSION_ID ? `${ID}-${VERSION_ID}` : ID, family };
}

export const ownOperatingSystem = async (): Promise<OperatingSystem> =>
  parseOsRelease((await unlessMissing(readFile("/etc/os-release", "utf8"))) ?? "");

/** The programs that come from a host's own distribution, with their packages. */
export const osPrograms = {
  haproxy: { debian: "haproxy", rhel: "haproxy" },
  ip: { debian: "iproute2", rhel: "iproute" },
  ss: { debian: "iproute2", rhel: "iproute" },
  nft: { debian: "nftables", rhel: "nftables" },
  iptables: { debian: "iptables", rhel: "iptables-nft" },
  sysctl: { debian: "procps", rhel: "procps-ng" },
  kill: { debian: "procps", rhel: "util-linux" },
  modprobe: { debian: "kmod", rhel: "kmod" },
  tar: { debian: "tar", rhel: "tar" },
  gzip: { debian: "gzip", rhel: "gzip" },
  keepalived: { debian: "keepalived", rhel: "keepalived" },
  curl: { debian: "curl", rhel: "curl" },
} as const;

export type OsProgram = keyof typeof osPrograms;

/** The CAs are for the images that pods pull. */
export const packagesOf = (programs: readonly OsProgram[], family: OsFamily): string[] => [
  ...new Set([...programs.map((program) => osPrograms[program][family]), "ca-certificates"]),
];

const ubuntuKeyring = "/usr/share/keyrings/ubuntu-archive-keyring.gpg";

/** mmdebstrap takes a suite that it has not heard of for one of Debian's, so it is told where Ubuntu's are. */
function ubuntuSources(suite: string, architecture: Architecture): string[] {
  const mirror = architecture === "amd64" ? "http://archive.ubuntu.com/ubuntu" : "http://ports.ubuntu.com/ubuntu-ports";
  return ["", "-updates", "-security"].map(
    (pocket) => `deb [signed-by=${ubuntuKeyring}] ${mirror} ${suite}${pocket} main`,
  );
}

type BundledSystem =
  | { readonly family: "debian"; readonly suite: string; readonly sources?: typeof ubuntuSources }
  | { readonly family: "rhel" };

const systems: ReadonlyMap<string, BundledSystem> = new Map([
  ["debian-12", { family: "debian", suite: "bookworm" }],
  ["debian-13", { family: "debian", suite: "trixie" }],
  ["ubuntu-22.04", { family: "debian", suite: "jammy", sources: ubuntuSources }],
  ["ubuntu-24.04", { family: "debian", suite: "noble", sources: ubuntuSources }],
  ["ubuntu-26.04", { family: "debian", suite: "resolute", sources: ubuntuSources }],
  ["rhel-9", { family: "rhel" }],
  ["rhel-10", { family: "rhel" }],
]);

export const bundledSystems: readonly string[] = [...systems.keys()];

/** mmdebstrap ignores this machine's apt settings, though its proxy or mirror may depend on them. */
export async function aptOption(machine: Host, folder: string): Promise<string> {
  const settings = ["Acquire::Check-Valid-Until", "Acquire::Check-Date", "Acquire::http::Proxy"];
  const path = join(folder, "apt.conf");
  await writeFile(path, await run(machine, ["apt-config", "dump", ...settings]), { mode: 0o600 });
  return `--aptopt=${path}`;
}

const rhelScript = `
cd -- "$1" && shift
dnf --quiet download --resolve --alldeps "$@"
createrepo_c --quiet .`;

/**
 * Writes a tar of a package repository that holds the packages of `osPrograms` and all that they depend on. From it, a
 * host's own package manager takes only what the host lacks.
 */
export async function writePackageRepository(
  machine: Host,
  system: string,
  architecture: Architecture,
  folder: string,
): Promise<string> {
  const [repository, known] = [join(folder, system), systems.get(system)];
  if (!known)
    throw new UsageError(`a bundle can hold the packages of ${bundledSystems.join(", ")}, and not of ${system}`);
  const packages = packagesOf(Object.keys(osPrograms) as OsProgram[], known.family);
  await mkdir(repository);
  if (known.family === "debian") {
    const sources = known.sources?.(known.suite, architecture) ?? [];
    if (sources.length > 0 && (await attempt(machine, ["test", "-e", ubuntuKeyring])).status !== 0)
      throw new UsageError(
        `the packages of ${system} cannot be verified without ${ubuntuKeyring}; install ubuntu-keyring`,
      );
    const options = [
      await aptOption(machine, folder),
      `--architectures=${architecture}`,
      `--include=${packages.join(",")}`,
    ];
    await run(machine, script(debianScript, repository, ...options, known.suite, "/dev/null", ...sources));
  } else if ((await ownOperatingSystem()).name === system) {
    const forced = `--forcearch=${architecture === "amd64" ? "x86_64" : "aarch64"}`;
    await run(machine, script(rhelScript, repository, forced, ...packages));
  } else throw new UsageError(`the packages of ${system} can be fetched only on a machine that runs it`);
  await writeTar(`${repository}.tar`, repository, ["."]);
  return `${repository}.tar`;
}
