/** The oldest minor version that `render` writes for. */
export const oldestRenderedMinor = 14;
/** The newest whose kubeadm keeladm has been checked against. */
export const newestKnownMinor = 34;
/** Those with which real clusters have been made and upgraded. */
const testedMinors = { from: 33, to: 34 } as const;
/** The oldest minor version that has both the v1beta4 config API and the phases of `kubeadm upgrade apply`. */
export const oldestMinor = 32;
/** How many minor versions a kubelet may lag behind the API server. */
export const kubeletSkew = 3;

export function minorOf(version: string): number {
  return Number(version.split(".")[1]);
}

/** Why a cluster cannot go straight from one version to another, if it cannot. */
export function upgradeObstacle(from: string, to: string): string | undefined {
  const steps = minorOf(to) - minorOf(from);
  if (steps < 0)
    return `Kubernetes cannot go down from ${from} to ${to}; to go back, restore a backup that was taken on 1.${minorOf(to)}`;
  if (steps <= 1) return undefined;
  const between = Array.from({ length: steps - 1 }, (_, index) => `1.${minorOf(from) + index + 1}.x`);
  return `an upgrade cannot skip a minor version; apply each in turn: ${[from, ...between, to].join(" → ")}`;
}

/** What to tell a user who installs a version that keeladm has not been run with. */
export function untestedVersionWarnings(version: string): string[] {
  const { from, to } = testedMinors;
  if (minorOf(version) >= from && minorOf(version) <= to) return [];
  return [`keeladm has been run with Kubernetes 1.${from} to 1.${to}, and not with ${version}`];
}
