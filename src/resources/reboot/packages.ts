import type { OsFamily } from "../../artifacts/os-packages.ts";
import { nodePrograms } from "../../artifacts/source.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { attempt, lastLines } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { KeeladmError } from "../../errors.ts";
import { awaitHealthy } from "../../node/components.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Timeout } from "../../wait.ts";
import { debianInstallFunction } from "../os/debian.ts";
import upgradeText from "./upgrade-packages.sh";

// The cluster file alone says which version of Kubernetes a node runs.
const upgradeScript = shell(
  upgradeText,
  { packages_log: `${nodePaths.state}/packages.log`, held: nodePrograms },
  debianInstallFunction,
);

export const unknownFamily = "keeladm can patch only systems that use apt or dnf";

/** From the host's own sources. It ends once the kubelet is healthy, since a package may restart containerd. */
export async function upgradePackages(
  host: Host,
  family: OsFamily | undefined,
  environment: Readonly<Record<string, string>>,
  timeout: Timeout,
): Promise<void> {
  if (!family) throw new KeeladmError(unknownFamily);
  const input = Object.entries(environment).map(([name, value]) => `${name}=${value}\n`);
  const { status, stdout } = await attempt(host, exclusively(script(upgradeScript, family)), { input: input.join("") });
  if (status !== 0) throw new KeeladmError(["cannot upgrade its packages", ...lastLines(stdout, 10)].join("\n"));
  await awaitHealthy(host, ["kubelet"], timeout);
}
