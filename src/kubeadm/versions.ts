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
