import { KeeladmError } from "../../errors.ts";
import { lines } from "../host/run.ts";

/** Why a host cannot be used. Only `network` can pass by itself. */
export type ConnectionFailure = "network" | "login" | "host-key" | "sudo" | "settings";

export class ConnectionError extends KeeladmError {
  override readonly name: string = "ConnectionError";
  readonly failure: ConnectionFailure;

  constructor(failure: ConnectionFailure, message: string, hint?: string) {
    super(message, { hint });
    this.failure = failure;
  }
}

const noise =
  /^(Warning: Permanently added|no such identity|kex_exchange_identification|Connection closed by UNKNOWN|stdio forwarding failed|ControlSocket )/;

/** A shared connection to a jump host does not say why it cannot reach a host. */
export const isUnexplained = (error: unknown): boolean =>
  error instanceof ConnectionError && /Stdio forwarding request failed|mux_client_/.test(error.message);

/** OpenSSH is not translated, so its words can be relied on. They name the jump host where that is at fault. */
export function explainSshFailure(stderr: string): ConnectionError {
  const changed = /Host key for (\S+) has changed/.exec(stderr);
  if (changed) {
    const known = /Offending \S+ key in (.*)/.exec(stderr)?.[1]?.trim() ?? "known_hosts";
    if (/keeladm-ssh-\w+\/\d+\.key/.test(known))
      return new ConnectionError("host-key", `the host key of ${changed[1]} differs from its hostKey in the file`);
    const hint = "If the host was reinstalled, `keeladm replace NODE` takes it back with its new key.";
    return new ConnectionError("host-key", `the host key of ${changed[1]} differs from the one in ${known}`, hint);
  }
  const unknown = /No \S+ host key is known for (\S+)/.exec(stderr);
  if (unknown) {
    const hint = "Add its key to known_hosts, or set ssh.hostKeys to accept-new.";
    return new ConnectionError("host-key", `the host key of ${unknown[1]} is not known, and checking is strict`, hint);
  }
  const said = lines(stderr).filter((line) => !noise.test(line));
  const denied = said.findLast((line) => /Permission denied \(|Too many authentication failures/.test(line));
  if (denied) {
    const keyTrouble = said.filter((line) => line.startsWith("Load key"));
    const hint =
      "Check ssh.user, and ssh.identityFile or ssh.password. A key with a passphrase must be in the agent (ssh-add).";
    return new ConnectionError("login", `the login was refused: ${[denied, ...keyTrouble].join("; ")}`, hint);
  }
  return new ConnectionError("network", said.slice(-2).join("; ") || "the SSH connection closed");
}
