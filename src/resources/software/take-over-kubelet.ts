import { nodePrograms } from "../../artifacts/source.ts";
import { writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { keepOriginals, kubeletWas, lastChange } from "../runtime/originals.ts";

// One that has no configuration fails and is restarted without end, and so is mostly "activating".
const stopScript = `
if [[ ! -e ${kubeletWas.found} ]]; then
  ! systemctl is-enabled --quiet kubelet.service || touch ${kubeletWas.enabled}
  [[ $(systemctl is-active kubelet.service) != activ* ]] || touch ${kubeletWas.started}
  touch ${kubeletWas.found}
fi
[[ $(systemctl is-enabled kubelet.service) != enabled ]] || systemctl disable --quiet kubelet.service
! systemctl cat kubelet.service &>/dev/null || systemctl stop kubelet.service`;

// From here on the copy is what is found, run and upgraded, and the package manager's own file is never written.
const copyScript = `
for name; do
  install -D "$(command -v "$name")" "/usr/local/bin/.$name"
  mv "/usr/local/bin/.$name" "/usr/local/bin/$name"
done`;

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
