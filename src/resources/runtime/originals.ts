import { containerdUnit } from "../../artifacts/runtime-files.ts";
import { sha256 } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { nodePaths } from "../../node/paths.ts";

/** What a host's own containerd and kubelet had, before keeladm changed it. */
export const originals = `${nodePaths.state}/originals`;
/** Each holds a copy of a path, or an empty file for one that did not exist. */
export const [keptFiles, absentFiles] = [`${originals}/files`, `${originals}/absent`];
/** As new as keeladm's last change to them. */
export const lastChange = `${originals}/changed`;

// A copy that is there already is the first, and stays.
const keepScript = `
for path; do
  [[ ! -e ${keptFiles}$path && ! -L ${keptFiles}$path && ! -e ${absentFiles}$path ]] || continue
  [[ -e $path || -L $path ]] || { install -D /dev/null "${absentFiles}$path" && continue; }
  mkdir -p "${keptFiles}\${path%/*}"
  cp -aT --remove-destination -- "$path" ${originals}/draft
  sync -f ${originals}
  mv -T ${originals}/draft "${keptFiles}$path"
done`;

export async function keepOriginals(host: Host, paths: readonly string[]): Promise<void> {
  await run(host, exclusively(script(keepScript, ...paths)));
}

/** A shell function: `put_back PATTERN`, which forgets what it has put back. A file in /etc that someone has changed since is left beside the original. */
export const putBack = `put_back() {
  local kept path
  while IFS= read -r -d '' kept; do
    path=\${kept#${originals}/*/} && path=/$path
    [[ $path == $1 ]] || continue
    [[ $path != /etc/* || ! -e ${lastChange} || ! $path -nt ${lastChange} ]] || cp -aT -- "$path" "$path.keeladm-edited"
    if [[ $kept == ${absentFiles}/* ]]; then rm -f -- "$path"; else mkdir -p "\${path%/*}" && cp -aT --remove-destination -- "$kept" "$path"; fi
    rm -- "$kept"
    [[ \${path%/*} != *.service.d ]] || rmdir -- "\${path%/*}" 2>/dev/null || true
  done < <(find ${keptFiles} ${absentFiles} ! -type d -print0 2>/dev/null)
}`;

/** Empty files that say what the host's own kubelet was: all have `found`. */
export const kubeletWas = {
  found: `${originals}/kubelet-found`,
  enabled: `${originals}/kubelet-enabled`,
  started: `${originals}/kubelet-started`,
};

/**
 * Gives a host that has left its cluster its own containerd settings and kubelet back. A containerd that runs under
 * keeladm's unit is stopped, unless a Docker has come to run on it. Safe to run twice.
 */
export const restoreOriginalsScript = `
${putBack}
if [[ -f ${containerdUnit.path} && $(sha256sum <${containerdUnit.path}) == ${sha256(containerdUnit.content)}* ]]; then
  systemctl is-active --quiet docker.service || systemctl disable --quiet --now containerd.service
fi
if [[ -d ${originals} ]]; then
  [[ ! -e ${kubeletWas.found} ]] || systemctl disable --quiet --now kubelet.service || true
  put_back '*'
  systemctl daemon-reload
  if [[ -e ${keptFiles}/etc/containerd || -e ${absentFiles}/etc/containerd ]]; then systemctl try-restart containerd.service || true; fi
  [[ ! -e ${kubeletWas.enabled} ]] || systemctl enable --quiet kubelet.service || true
  [[ ! -e ${kubeletWas.started} ]] || systemctl start --no-block kubelet.service || true
  rm -rf ${originals}
fi`;
