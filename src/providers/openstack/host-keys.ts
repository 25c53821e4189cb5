import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { script, type Host } from "../../clients/host/host.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { inTemporaryFolder, thisMachine } from "../../clients/host/this-machine.ts";
import { generateKey } from "../../clients/host/tools.ts";
import { KeeladmError, unlessMissing } from "../../errors.ts";
import type { SshSettings } from "../../spec/cluster.ts";
import { resolvePath } from "../../spec/references.ts";
import makeText from "./make-host-key.sh";

const withoutComment = (key: string): string => key.trim().split(/\s+/, 2).join(" ");

/** The public half of the key that ssh will log in with. */
export async function loginKey({ identityFile }: SshSettings, directory: string): Promise<string> {
  const usual = ["ed25519", "ecdsa", "rsa"].map((type) => `~/.ssh/id_${type}`);
  const paths = (identityFile === undefined ? usual : [identityFile]).map((path) => resolvePath(path, directory));
  const path = paths.find((candidate) => [candidate, `${candidate}.pub`].some(existsSync));
  if (path === undefined)
    throw new KeeladmError(
      `new servers need a key to let in, and there is none at ${paths.join(", ")}; set ssh.identityFile`,
    );
  const key =
    (await unlessMissing(readFile(`${path.replace(/\.pub$/, "")}.pub`, "utf8"))) ??
    (await attempt(thisMachine(), ["ssh-keygen", "-y", "-P", "", "-f", path])).stdout;
  if (/^[\w@.-]+ [\w+/=]+/.test(key.trim())) return withoutComment(key);
  throw new KeeladmError(`cannot read the public key of ${path}; put it beside that as ${path}.pub`);
}

/** cloud-init data that gives a server a login, and a host key by which it can be known at first contact. */
export function firstBoot(user: string, authorizedKey: string): Promise<{ userData: string; hostKey: string }> {
  return inTemporaryFolder(async (folder) => {
    const path = join(folder, "key");
    await generateKey(thisMachine(), path);
    const hostKey = withoutComment(await readFile(`${path}.pub`, "utf8"));
    const settings = {
      users: [{ name: user, shell: "/bin/bash", sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: [authorizedKey] }],
      disable_root: user !== "root",
      ssh_deletekeys: true,
      ssh_keys: { ed25519_private: await readFile(path, "utf8"), ed25519_public: hostKey },
    };
    return { userData: `#cloud-config\n${JSON.stringify(settings)}\n`, hostKey };
  });
}

const [current, next] = ["/etc/ssh/ssh_host_ed25519_key", "/etc/ssh/keeladm_next_key"];

const makeScript = shell(makeText, { next_key: next });

const installScript = `
for suffix in .pub ''; do [[ ! -e ${next}$suffix ]] || mv ${next}$suffix ${current}$suffix; done
sync
for unit in ssh sshd; do ! systemctl is-active --quiet $unit || exec systemctl restart $unit; done`;

/** A pod that reaches the metadata service can read the user data. So the host makes a key that never leaves it. */
export const makeNextHostKey = async (host: Host): Promise<string> =>
  withoutComment(await run(host, script(makeScript)));

export async function installNextHostKey(host: Host): Promise<void> {
  await run(host, script(installScript));
}
