import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { lines, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { manifestPath } from "../../kubeadm/paths.ts";
import { printIfGoingDown } from "../../node/facts-script.ts";
import { nodePaths } from "../../node/paths.ts";
import { printFile, type Probe } from "../../node/probes.ts";
import signalFunction from "../../node/scripts/signal-containers.sh";
import endBootText from "./end-boot.sh";
import newerScript from "./newer-than-boot.sh";

declare module "../../node/facts.ts" {
  interface Facts {
    /** Only `reboot` and `patch` read these two. */
    readonly bootId?: string;
    /** The files for which the host asks to be rebooted. */
    readonly newerThanBoot?: readonly string[];
  }
}

const bootIdPath = "/proc/sys/kernel/random/boot_id";

export const bootProbe: Probe = {
  commands: { bootId: printFile(bootIdPath), newerThanBoot: `(${newerScript})` },
  parse: (text) => ({ bootId: text("bootId"), newerThanBoot: lines(text("newerThanBoot")) }),
};

const bootIdOf = async (host: Host): Promise<string> => (await run(host, ["cat", bootIdPath])).trim();

/** The id of this boot, unless that is about to end. */
export const lastingBootOf = async (host: Host): Promise<string | undefined> =>
  (await run(host, script(`\n${printIfGoingDown}`))) === "" ? bootIdOf(host) : undefined;

/** The id of this boot, if the host's packages ask for another. */
export const staleBootOf = async (host: Host): Promise<string | undefined> =>
  (await run(host, script(newerScript))) === "" ? undefined : bootIdOf(host);

const rebootScript = shell(
  endBootText,
  {
    boot_id_path: bootIdPath,
    going_down_path: nodePaths.goingDown,
    api_server_manifest: manifestPath("kube-apiserver"),
  },
  signalFunction,
);

/** Does nothing if that boot has ended already. */
export async function endBoot(host: Host, bootId: string): Promise<void> {
  await run(host, exclusively(script(rebootScript, bootId)));
}
