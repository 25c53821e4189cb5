import { setMaxListeners } from "node:events";
import { existsSync, mkdtempSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import pLimit from "p-limit";
import { RefusedError } from "../../errors.ts";
import { joinHostPort } from "../../spec/addresses.ts";
import type { SshSettings } from "../../spec/cluster.ts";
import { readSecret, resolvePath } from "../../spec/references.ts";
import { digestOf } from "../host/files.ts";
import type { Argv, Host } from "../host/host.ts";
import { run } from "../host/run.ts";
import { thisMachine } from "../host/this-machine.ts";
import {
  jumpKeyPath,
  jumpOptions,
  loginOptions,
  masterArgv,
  pinnedKeyPath,
  sessionArgv,
  type EffectiveConfig,
  type SshTarget,
} from "./arguments.ts";
import { effectiveConfig } from "./config.ts";
import { openSshConnection, type SshConnection } from "./connection.ts";
import { isUnexplained } from "./errors.ts";
import { asRoot } from "./sudo.ts";

export interface ConnectionOptions {
  /** Where the settings' relative paths start. */
  readonly directory: string;
  readonly signal: AbortSignal;
  /** Asked at most once, when a host needs a password that its settings do not give. */
  readonly askSudoPassword?: ((host: string) => Promise<string | undefined>) | undefined;
}

/** sshd, a jump host's too, starts to drop connections once ten are logging in. */
const maxLogins = 8;
/** A spare session is a process here, so only the first hosts get any. Those are the control planes, which do the most. */
const hostsWithSpares = 16;

export function labelOf({ address, ssh }: SshTarget): string {
  return ssh.port === undefined || ssh.port === 22 ? address : joinHostPort(address, ssh.port);
}

/** ssh takes a password only from a terminal or from a program. Unlike arguments, its environment is hidden from other users. */
function answering({ hostName, hostKeyAlias }: EffectiveConfig, password: string): NodeJS.ProcessEnv {
  return {
    SSH_ASKPASS: createRequire(import.meta.url).resolve("#askpass"),
    SSH_ASKPASS_REQUIRE: "force",
    KEELADM_ASKPASS_HOST: hostKeyAlias ?? hostName,
    KEELADM_ASKPASS_PASSWORD: password,
  };
}

/** Names all that goes into the login to a jump host. */
const jumpLoginOf = ({ jumpHost, identityFile, configFile, knownHostsFile, hostKeys }: SshSettings): string =>
  `jump-${digestOf([jumpHost, identityFile, configFile, knownHostsFile, hostKeys]).slice(0, 16)}`;

/** The SSH connections of one run: one to each host, opened on first use. */
export class Connections {
  readonly #options: ConnectionOptions;
  readonly #closing = new AbortController();
  readonly #signal: AbortSignal;
  readonly #hosts = new Map<string, Promise<Host>>();
  readonly #connections = new Map<string, SshConnection>();
  readonly #jumpConfigs = new Map<string, Promise<EffectiveConfig>>();
  readonly #logins = pLimit(maxLogins);
  // Not the user's TMPDIR, which on macOS leaves too little of the 104 bytes that a socket's path may have.
  readonly #sockets = mkdtempSync("/tmp/keeladm-ssh-");
  #opened = 0;
  #askedPassword: Promise<string | undefined> | undefined;

  constructor(options: ConnectionOptions) {
    this.#options = options;
    this.#signal = AbortSignal.any([options.signal, this.#closing.signal]);
    setMaxListeners(0, this.#signal);
  }

  /** A connection that was lost is opened again. A failure to connect is remembered, so a dead host costs one timeout. */
  host(target: SshTarget): Promise<Host> {
    const key = JSON.stringify(target);
    if (this.#connections.get(key)?.isOpen === false) {
      this.#connections.delete(key);
      this.#hosts.delete(key);
    }
    const host = this.#hosts.get(key) ?? this.#connect(key, target);
    this.#hosts.set(key, host);
    return host;
  }

  /** A command that opens a login shell over the connection, with a terminal if it is given one. */
  async shellArgv(target: SshTarget): Promise<Argv> {
    await this.host(target);
    return sessionArgv(this.#connections.get(JSON.stringify(target))?.socket ?? "", "auto");
  }

  /** Lets the next use dial a host that could not be reached before. */
  retry(target: SshTarget): void {
    const key = JSON.stringify(target);
    if (!this.#connections.has(key)) this.#hosts.delete(key);
  }

  async config({ address, ssh }: SshTarget): Promise<EffectiveConfig> {
    return effectiveConfig(
      thisMachine({ signal: this.#signal }),
      address,
      loginOptions(ssh, ssh, this.#options.directory),
    );
  }

  /** Removes a host's key from the known hosts, and connects with the one that it has now. `refusal` is why it could not connect. */
  async forgetHostKey(target: SshTarget, refusal: string): Promise<void> {
    if (target.ssh.hostKey) throw new RefusedError(refusal, { hint: "Put the host's new key in its hostKey." });
    const { hostName, port, hostKeyAlias, knownHostsFiles } = await this.config(target);
    const name = hostKeyAlias ?? (port === 22 ? hostName : `[${hostName}]:${port}`);
    if (!refusal.toLowerCase().includes(` of ${name.toLowerCase()} `))
      throw new RefusedError(`${refusal}; that is a jump host, and not this node`);
    const { knownHostsFile } = target.ssh;
    const files =
      knownHostsFile === undefined
        ? knownHostsFiles.split(" ")
        : [resolvePath(knownHostsFile, this.#options.directory)];
    for (const file of files.filter((path) => existsSync(path)))
      await run(thisMachine(), ["ssh-keygen", "-R", name, "-f", file]);
    const key = JSON.stringify(target);
    this.#hosts.set(key, this.#connect(key, { ...target, ssh: { ...target.ssh, hostKeys: "accept-new" } }));
    await this.#hosts.get(key);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled(this.#hosts.values());
    await Promise.all([...this.#connections.values()].map((connection) => connection.close()));
    await rm(this.#sockets, { recursive: true, force: true });
  }

  async #connect(key: string, target: SshTarget): Promise<Host> {
    const label = labelOf(target);
    const { directory, askSudoPassword } = this.#options;
    const { hostKey, jumpHost, password, sudoPassword: secret = password } = target.ssh;
    const spares = this.#opened < hostsWithSpares ? 3 : 0;
    const socket = join(this.#sockets, `${this.#opened++}`);
    const connection = await this.#logins(async () => {
      const [config, jumpConfig] = await Promise.all([this.config(target), this.#jumpConfigOf(target.ssh)]);
      if (hostKey) await writeFile(pinnedKeyPath(socket), `* ${hostKey}\n`);
      if (jumpHost?.hostKey) await writeFile(jumpKeyPath(socket), `* ${jumpHost.hostKey}\n`);
      const env = password && answering(config, await readSecret(password, directory));
      const open = (sharedSocket?: string): Promise<SshConnection> => {
        const route =
          jumpHost && jumpConfig ? jumpOptions(jumpHost, jumpConfig, target.ssh, directory, socket, sharedSocket) : [];
        const options = [...loginOptions(target.ssh, target.ssh, directory), ...route];
        const argv = masterArgv(target, config, options, socket);
        return openSshConnection({ label, argv, env, socket, spares, signal: this.#signal });
      };
      return open(join(this.#sockets, jumpLoginOf(target.ssh))).catch((error: unknown) =>
        isUnexplained(error) ? open() : Promise.reject(error),
      );
    });
    this.#connections.set(key, connection);
    return asRoot(connection, async () =>
      secret ? readSecret(secret, directory) : (this.#askedPassword ??= askSudoPassword?.(label)),
    );
  }

  #jumpConfigOf(ssh: SshSettings): Promise<EffectiveConfig> | undefined {
    if (!ssh.jumpHost) return undefined;
    const [login, options] = [jumpLoginOf(ssh), loginOptions(ssh.jumpHost, ssh, this.#options.directory)];
    const config =
      this.#jumpConfigs.get(login) ??
      effectiveConfig(thisMachine({ signal: this.#signal }), ssh.jumpHost.address, options);
    this.#jumpConfigs.set(login, config);
    return config;
  }
}
