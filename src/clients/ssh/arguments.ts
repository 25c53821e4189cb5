import type { JumpHost, SshSettings } from "../../spec/cluster.ts";
import { resolvePath } from "../../spec/references.ts";
import type { Argv } from "../host/host.ts";

export interface SshTarget {
  readonly address: string;
  readonly ssh: SshSettings;
}

/** Backslashes stand outside the quotes, where POSIX shells and fish read them alike. */
export function shellLine(words: readonly string[]): string {
  return words.map((word) => (/^[\w@:,./-]+$/.test(word) ? word : `'${word.replace(/['\\]/g, "'\\$&'")}'`)).join(" ");
}

const option = (name: string, value: string | number): string[] => ["-o", `${name}=${value}`];

/** ssh splits an option's value at spaces, and expands `%` in paths. */
function pathOption(name: string, path: string): string[] {
  return option(name, `"${path.replace(/["\\]/g, "\\$&").replaceAll("%", "%%")}"`);
}

/** The user's ssh_config chooses how to reach a host, but these would hang a run or hand the host more than it needs. */
const fixedOptions = Object.entries({
  BatchMode: "yes",
  ConnectTimeout: 10,
  ServerAliveInterval: 5,
  ServerAliveCountMax: 3,
  ControlPersist: "no",
  RequestTTY: "no",
  RemoteCommand: "none",
  PermitLocalCommand: "no",
  ForwardAgent: "no",
  ForwardX11: "no",
  LogLevel: "INFO",
}).flatMap(([name, value]) => option(name, value));

/** The options that say who logs in where, for the host itself or for its jump host. */
export function loginOptions(login: JumpHost | SshSettings, ssh: SshSettings, directory: string): string[] {
  return [
    ...(ssh.configFile === undefined ? [] : ["-F", resolvePath(ssh.configFile, directory)]),
    ...(login.user === undefined ? [] : ["-l", login.user]),
    ...(login.port === undefined ? [] : ["-p", `${login.port}`]),
    ...(login.identityFile === undefined ? [] : pathOption("IdentityFile", resolvePath(login.identityFile, directory))),
    ...(ssh.knownHostsFile === undefined
      ? []
      : pathOption("UserKnownHostsFile", resolvePath(ssh.knownHostsFile, directory))),
  ];
}

/** What `ssh -G` says of one destination: the user's ssh_config, as OpenSSH itself reads it. */
export interface EffectiveConfig {
  readonly hostName: string;
  readonly port: number;
  readonly hostKeyAlias: string | undefined;
  readonly knownHostsFiles: string;
  readonly identityFiles: readonly string[];
  readonly strict: boolean;
  readonly proxied: boolean;
}

/** The file may relax a strict ssh_config as far as accept-new. Nothing turns the check off. */
function hostKeyOption(ssh: SshSettings, config: EffectiveConfig): string[] {
  const strict = ssh.hostKeys === undefined ? config.strict : ssh.hostKeys === "strict";
  return option("StrictHostKeyChecking", strict ? "yes" : "accept-new");
}

/**
 * `ssh -J` would give the jump host none of the file's settings. This offers it its own keys first and then the
 * hosts' key, and checks it against the same known hosts, unless its key is given. With `sharedSocket`, all hosts go
 * through one login to it, which ends a second after the last of them.
 */
export function jumpOptions(
  jump: JumpHost,
  config: EffectiveConfig,
  ssh: SshSettings,
  directory: string,
  socket: string,
  sharedSocket?: string,
): string[] {
  const hostsKey = ssh.identityFile === undefined ? [] : [resolvePath(ssh.identityFile, directory)];
  const command = shellLine([
    "ssh",
    ...(jump.hostKey ? pinningOptions(jumpKeyPath(socket)) : []),
    ...pathOption("ControlPath", sharedSocket ?? "none"),
    ...option("ControlMaster", "auto"),
    ...option("ControlPersist", sharedSocket ? 1 : "no"),
    ...fixedOptions,
    ...loginOptions(jump, ssh, directory),
    ...hostKeyOption(ssh, config),
    // Naming one key stops ssh from trying its default ones, so they are named too.
    ...(jump.identityFile === undefined
      ? config.identityFiles.flatMap((path) => option("IdentityFile", `"${path}"`))
      : []),
    ...hostsKey.flatMap((path) => pathOption("IdentityFile", path)),
  ]);
  return option("ProxyCommand", `${command.replaceAll("%", "%%")} -W '[%h]:%p' -- ${shellLine([jump.address])}`);
}

export const pinnedKeyPath = (socket: string): string => `${socket}.key`;
export const jumpKeyPath = (socket: string): string => `${socket}.jump`;

/** Leaves the file's key as the only one that ssh knows of. */
const pinningOptions = (keyPath: string): string[] => [
  ...pathOption("UserKnownHostsFile", keyPath),
  ...option("GlobalKnownHostsFile", "/dev/null"),
  ...option("StrictHostKeyChecking", "yes"),
  ...option("NoHostAuthenticationForLocalhost", "no"),
  ...option("VerifyHostKeyDNS", "no"),
];

// An agent with many keys would use up the server's tries before the password's turn.
const passwordOptions = [
  ...option("BatchMode", "no"),
  ...option("NumberOfPasswordPrompts", 1),
  ...option("PreferredAuthentications", "password,keyboard-interactive,publickey"),
];

/** Of two values for one option, ssh takes the first. */
export function masterArgv(
  target: SshTarget,
  config: EffectiveConfig,
  options: readonly string[],
  socket: string,
): Argv {
  return [
    "ssh",
    ...(target.ssh.hostKey ? pinningOptions(pinnedKeyPath(socket)) : []),
    ...(target.ssh.password ? passwordOptions : []),
    ...fixedOptions,
    ...option("ClearAllForwardings", "yes"),
    ...option("ControlMaster", "yes"),
    ...pathOption("ControlPath", socket),
    ...hostKeyOption(target.ssh, config),
    ...options,
    "--",
    target.address,
  ];
}

/** Once the master has gone, ssh would quietly dial by itself, with none of the settings. ProxyCommand stops that. */
export function sessionArgv(socket: string, terminal: "no" | "auto" = "no"): Argv {
  return [
    "ssh",
    "-F",
    "/dev/null",
    ...pathOption("ControlPath", socket),
    ...option("ProxyCommand", "false"),
    ...option("RequestTTY", terminal),
    "host",
  ];
}
