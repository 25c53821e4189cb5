import type { Recipient } from "../../artifacts/delivery/courier.ts";
import type { OsFamily } from "../../artifacts/os-packages.ts";
import type { Streamed } from "../../clients/host/files.ts";
import { script } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { attempt, lastLines, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { KeeladmError } from "../../errors.ts";
import { nodePaths } from "../../node/paths.ts";
import { debianInstallFunction, updateFailed } from "../os/debian.ts";
import rhelInstallFunction from "../os/install-with-dnf.sh";
import installText from "./install-packages.sh";

/** Where apt's own unprivileged user can read it. */
const repository = "/var/cache/keeladm-packages";

const unpackRepositoryScript = `
rm -rf ${repository} && install -d ${repository}/lists
tar -C ${repository} --no-same-owner -xf -
chmod -R a+rX ${repository}`;

const installWith = (manager: string): string =>
  shell(installText, { repository, packages_log: `${nodePaths.state}/packages.log` }, manager);

const installScripts: Readonly<Record<OsFamily, string>> = {
  debian: installWith(debianInstallFunction),
  rhel: installWith(rhelInstallFunction),
};

export interface PackageRequest {
  readonly family: OsFamily;
  readonly packages: readonly string[];
  /** A tar of a repository, to use in place of the host's own. */
  readonly bundled: Streamed | undefined;
  readonly environment: Record<string, string>;
}

/** Returns warnings. A source that is down is only that, if the packages could be had without it. */
export async function installPackages(
  host: Recipient,
  { family, packages, bundled, environment }: PackageRequest,
): Promise<string[]> {
  if (bundled)
    await host.receive({ content: async () => bundled, isPublic: true }, () =>
      exclusively(script(unpackRepositoryScript)),
    );
  else await run(host, exclusively(["rm", "-rf", repository]));
  const input = Object.entries(environment).map(([name, value]) => `${name}=${value}\n`);
  const argv = exclusively(script(installScripts[family], ...packages));
  const { status, stdout } = await attempt(host, argv, { input: input.join("") });
  if (status !== 0)
    throw new KeeladmError([`cannot install ${packages.join(", ")}`, ...lastLines(stdout, 10)].join("\n"));
  const [, said] = stdout.split(updateFailed);
  return said === undefined ? [] : [[updateFailed, ...lastLines(said, 4)].join("\n")];
}
