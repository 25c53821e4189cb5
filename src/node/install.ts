import type { RuntimePart } from "../artifacts/source.ts";
import { KeeladmError } from "../errors.ts";
import { upload, type Streamed } from "../host/files.ts";
import { script, type Host } from "../host/host.ts";
import { exclusively } from "../host/lock.ts";
import { attempt, lastLines, run } from "../host/run.ts";
import { nodePaths } from "./paths.ts";

/** Where apt's own unprivileged user can read it. */
const repository = "/var/cache/keeladm-packages";

const unpackRepositoryScript = `
rm -rf ${repository} && install -d ${repository}/lists
tar -C ${repository} --no-same-owner -xf -
chmod -R a+rX ${repository}`;

const apt = `
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
options=(-o DPkg::Lock::Timeout=300 -o DPkg::Options::=--force-confold)
if [[ -e ${repository} ]]; then
  echo "deb [trusted=yes] file:${repository} ./" >${repository}/sources.list
  options+=(-o Dir::Etc::SourceList=${repository}/sources.list -o Dir::Etc::SourceParts=/nonexistent)
  options+=(-o Dir::State::Lists=${repository}/lists -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
fi
# An installation may have been cut short, and one source that is down need not be one that matters.
dpkg --configure --pending || true
apt-get "\${options[@]}" -qq update || true
apt-get "\${options[@]}" -qqy install --no-install-recommends --no-upgrade --no-remove "$@"
# Debian starts what it installs, and keeladm runs these two under units of its own.
for name; do [[ $name != haproxy && $name != keepalived ]] || systemctl disable --quiet --now "$name"; done`;

const dnf = `
options=()
[[ ! -e ${repository} ]] || options=(--disablerepo='*' --repofrompath=keeladm,${repository} --enablerepo=keeladm --nogpgcheck)
dnf "\${options[@]}" --quiet --assumeyes --setopt=install_weak_deps=False install "$@"`;

// Its output goes to a file, so that the package manager runs on to its end if keeladm is killed.
const installScript = (manager: string): string => `
while IFS= read -r variable; do export "$variable"; done
log=${nodePaths.state}/packages.log
trap 'rm -rf ${repository}; tail -n 8 $log' EXIT
(${manager}
) &>$log`;

export interface PackageRequest {
  readonly family: "debian" | "rhel";
  readonly packages: readonly string[];
  /** A tar of a repository, to use in place of the host's own. */
  readonly bundled: Streamed | undefined;
  readonly environment: Record<string, string>;
}

export async function installPackages(
  host: Host,
  { family, packages, bundled, environment }: PackageRequest,
): Promise<void> {
  if (bundled) await run(host, exclusively(script(unpackRepositoryScript)), { input: bundled.open() });
  else await run(host, exclusively(["rm", "-rf", repository]));
  const input = Object.entries(environment).map(([name, value]) => `${name}=${value}\n`);
  const argv = exclusively(script(installScript(family === "debian" ? apt : dnf), ...packages));
  const { status, stdout } = await attempt(host, argv, { input: input.join("") });
  if (status !== 0)
    throw new KeeladmError([`cannot install ${packages.join(", ")}`, ...lastLines(stdout, 8)].join("\n"));
}

// What shows that a part is there comes last. A program that the host already has is left as it is.
const unpackProgramsScript = `
target=$1 draft=$1/.keeladm last=$3
rm -rf "$draft" && mkdir -p "$draft"
tar -C "$draft" --no-same-owner --strip-components "$2" -xzf -
sync -f "$draft"
for path in "$draft"/*; do [[ $path == */$last || -e $target/\${path##*/} ]] || mv "$path" "$target/"; done
mv "$draft/$last" "$target/"
rm -rf "$draft"`;

const unpackNodeScript = `
draft=${nodePaths.nodeRuntime}.part
rm -rf $draft ${nodePaths.nodeRuntime} && mkdir -p $draft
tar -C $draft --no-same-owner --strip-components 1 --exclude={include,share,node_modules,npm,npx,corepack} -xzf -
$draft/bin/node --version >/dev/null
sync -f $draft
mv $draft ${nodePaths.nodeRuntime}`;

export async function installRuntimePart(
  host: Host,
  part: RuntimePart,
  file: Streamed,
  cniFolder: string,
): Promise<void> {
  if (part === "runc") return upload(host, file, "/usr/local/sbin/runc", 0o755);
  const argv = {
    containerd: script(unpackProgramsScript, "/usr/local/bin", "1", "containerd"),
    "cni-plugins": script(unpackProgramsScript, cniFolder, "0", "bridge"),
    node: script(unpackNodeScript),
  }[part];
  await run(host, exclusively(argv), { input: file.open() });
}
