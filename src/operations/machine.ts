import { existsSync } from "node:fs";
import { readTextFile } from "../clients/host/files.ts";
import { apiServerName } from "../clients/kube/client.ts";
import { credentialsIn, renderKubeconfig } from "../clients/kube/kubeconfig.ts";
import { Connections } from "../clients/ssh/connections.ts";
import type { RunOptions } from "../engine/events.ts";
import { failingAs, messageOf, UsageError } from "../errors.ts";
import { kubeadmPaths, ports } from "../kubeadm/paths.ts";
import { loginTo, type MachineObjectOptions } from "../providers/machine-object.ts";
import { joinHostPort, parseUser } from "../spec/addresses.ts";
import type { SshSettings } from "../spec/cluster.ts";
import { resolvePath } from "../spec/references.ts";

export interface MachineKubeconfigOptions extends MachineObjectOptions, RunOptions {
  /** The user defaults to the Machine's own, and the key to `~/.ssh/openstack_tmp` where that exists. */
  readonly ssh?: SshSettings | undefined;
}

const usualKey = "~/.ssh/openstack_tmp";

/** The address of a Cluster API or OpenShift Machine. */
export function machineAddress(machine: unknown, options: MachineObjectOptions = {}): string {
  return loginTo(machine, options).address;
}

/** The administrator's kubeconfig of a Machine that is a kubeadm control plane. It dials that Machine. */
export async function machineKubeconfig(machine: unknown, options: MachineKubeconfigOptions = {}): Promise<string> {
  const { ssh = {}, signal = new AbortController().signal, askSudoPassword } = options;
  const [{ address, user: ownUser }, directory] = [loginTo(machine, options), process.cwd()];
  const user = ssh.user ?? ownUser;
  if (user === undefined)
    throw new UsageError("the Machine's provider spec has no sshUserName", { hint: "Name the user with --user." });
  try {
    parseUser(user);
  } catch (cause) {
    throw new UsageError(`the Machine's user: ${messageOf(cause)}`, { cause });
  }
  const identityFile = ssh.identityFile ?? (existsSync(resolvePath(usualKey, directory)) ? usualKey : undefined);
  const connections = new Connections({ directory, signal, askSudoPassword });
  try {
    const host = await connections.host({ address, ssh: { ...ssh, user, identityFile } });
    const { ca, ...certificate } = credentialsIn(
      await readTextFile(host, kubeadmPaths.adminConfig),
      kubeadmPaths.adminConfig,
    );
    const [name, server] = [`machine-${address}`, `https://${joinHostPort(address, ports.api)}`];
    return renderKubeconfig({ name, userName: name, server, tlsServerName: apiServerName, ca, user: certificate });
  } catch (cause) {
    return failingAs(`${user}@${address}`)(cause);
  } finally {
    await connections.close();
  }
}
