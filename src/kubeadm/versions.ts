/** The oldest minor version that `render` writes for. */
export const oldestRenderedMinor = 14;
/** The newest whose release notes keeladm has been checked against. */
export const newestKnownMinor = 37;
/** Those with which real clusters have been made and upgraded. */
const testedMinors = { from: 32, to: 34 } as const;
/** The oldest minor version that has both the v1beta4 config API and the phases of `kubeadm upgrade apply`. */
export const oldestMinor = 32;
/** How many minor versions a kubelet may lag behind the API server. */
export const kubeletSkew = 3;

export function minorOf(version: string): number {
  return Number(version.split(".")[1]);
}

/** The newest patch releases that keeladm knows of: the project's own, and conda-forge's. */
const knownPatches: Readonly<Record<"released" | "packaged", Readonly<Record<number, number>>>> = {
  released: { 33: 13, 34: 11, 35: 8, 36: 4 },
  packaged: { 33: 4, 34: 3 },
};

/** The release of a minor version that an upgrade passes through. No server is asked, so a plan says the same wherever it is made. */
export const patchOnTheWay = (minor: number, packaged: boolean): string =>
  `1.${minor}.${knownPatches[packaged ? "packaged" : "released"][minor] ?? 0}`;

/** For versions of three numbers. Negative if `a` is the older. */
export const compareVersions = (a: string, b: string): number => a.localeCompare(b, "en", { numeric: true });

/** The `2.3` of 2.3.4. */
export const lineOf = (version: string): string => version.split(".", 2).join(".");

export function installObstacle(version: string): string | undefined {
  if (minorOf(version) >= oldestMinor) return undefined;
  return `keeladm installs Kubernetes 1.${oldestMinor} and later, not ${version}`;
}

/**
 * `oldest` is set where a host's containerd is too old to work: before 1.6 it has no CRI v1, and from 1.38 the kubelet
 * needs the `RuntimeConfig` call of containerd 2. `unsupported` is where it works, and containerd no longer tests that.
 */
export function containerdFit(
  version: string,
  containerd: string | undefined,
): { oldest?: string; unsupported?: true } {
  if (!containerd?.startsWith("1.")) return {};
  if (minorOf(version) >= 38) return { oldest: "2.0" };
  if (minorOf(containerd) < 6) return { oldest: "1.6" };
  return minorOf(version) >= 36 ? { unsupported: true } : {};
}

/** Why a cluster cannot go straight from one version to another, if it cannot. */
export function upgradeObstacle(from: string, to: string): string | undefined {
  const steps = minorOf(to) - minorOf(from);
  if (steps < 0)
    return `Kubernetes cannot go down from ${from} to ${to}; to go back, restore a backup that was taken on 1.${minorOf(to)}`;
  if (steps <= 1) return undefined;
  const between = Array.from({ length: steps - 1 }, (_, index) => `1.${minorOf(from) + index + 1}.x`);
  return `an upgrade cannot skip a minor version, and only \`keeladm apply\` takes each in turn: ${[from, ...between, to].join(" → ")}`;
}

/** What to tell a user who installs a version that keeladm has not been run with. */
export function untestedVersionWarnings(version: string): string[] {
  const { from, to } = testedMinors;
  if (minorOf(version) >= from && minorOf(version) <= to) return [];
  const unknown = minorOf(version) > newestKnownMinor ? `; it knows what changed up to 1.${newestKnownMinor}` : "";
  return [`keeladm has been run with Kubernetes 1.${from} to 1.${to}, and not with ${version}${unknown}`];
}
