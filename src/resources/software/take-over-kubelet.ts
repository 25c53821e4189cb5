import { nodePrograms } from "../../artifacts/source.ts";
import { writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { keepOriginals, kubeletWas, lastChange } from "../runtime/originals.ts";
import copyScript from "./copy-packaged-programs.sh";
import stopText from "./stop-own-kubelet.sh";

const stopScript = shell(stopText, {
  kubelet_found: kubeletWas.found,
  kubelet_enabled: kubeletWas.enabled,
  kubelet_started: kubeletWas.started,
});

export interface KubeletTakeover {
  /** Those of Kubernetes' programs that are a package's. */
  readonly programs: readonly string[];
  readonly unitFiles: readonly HostFile[];
}

/** Puts Kubernetes' programs and the kubelet's unit out of a package's reach. The package stays installed and whole. */
export async function takeOverKubelet(host: Host, { programs, unitFiles }: KubeletTakeover): Promise<void> {
  // With a unit that is not keeladm's, what is in /usr/local/bin may be someone's own too.
  const kept = unitFiles.length > 0 ? nodePrograms : programs;
  await keepOriginals(host, [...kept.map((name) => `/usr/local/bin/${name}`), ...unitFiles.map(({ path }) => path)]);
  if (unitFiles.length > 0) await run(host, exclusively(script(stopScript)));
  await run(host, exclusively(script(copyScript, ...programs)));
  await writeFiles(host, [...unitFiles, { path: lastChange, content: "" }]);
  await run(host, exclusively(["systemctl", "daemon-reload"]));
}
