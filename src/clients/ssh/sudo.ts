import type { Argv, Host } from "../host/host.ts";
import { attempt, lines } from "../host/run.ts";
import type { SshConnection } from "./connection.ts";
import { ConnectionError } from "./errors.ts";

/** The same on every host, whatever its language, its sudo's secure_path or its profile's proxy variables. */
const cleanEnvironment: Argv = [
  "env",
  "-i",
  "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
  "HOME=/root",
  "LC_ALL=C.UTF-8",
];

// -k makes sudo ask every time. Were it ever to remember the password, that line would reach the command.
const withoutPassword: Argv = ["sudo", "-k", "-n", "--"];
const withPassword: Argv = ["sudo", "-k", "-S", "-p", "", "--"];
const notFound = 127;

/**
 * Makes every command run as root. Only exit statuses decide how, and never sudo's prompt or messages, which come in
 * the host's language.
 */
export async function asRoot(connection: SshConnection, password: () => Promise<string | undefined>): Promise<Host> {
  const elevated = (prefix: readonly string[], secret?: string): Host => ({
    label: connection.label,
    async start(argv) {
      const [program = "", ...args] = [...prefix, ...cleanEnvironment, ...argv];
      const command = await connection.start([program, ...args]);
      if (secret !== undefined) command.stdin.write(`${secret}\n`);
      return command;
    },
  });
  if (connection.userId === 0) return elevated([]);

  const unasked = await attempt(elevated(withoutPassword), ["true"]);
  if (unasked.status === 0) return elevated(withoutPassword);
  if (unasked.status === notFound) {
    throw new ConnectionError(
      "sudo",
      "sudo is not installed, and the user is not root",
      "Install sudo, or log in as root.",
    );
  }
  const secret = await password();
  if (secret === undefined) {
    const hint = "Set ssh.sudoPassword, run in a terminal to be asked, or allow the user NOPASSWD.";
    throw new ConnectionError(
      "sudo",
      `sudo needs a password, and none was given (${lines(unasked.stderr).at(-1)})`,
      hint,
    );
  }
  // Early versions of sudo-rs read ahead, and the command would miss its input.
  const asked = await attempt(elevated(withPassword, `${secret}\ninput`), ["cat"]);
  if (asked.status === 0 && asked.stdout.includes("input")) return elevated(withPassword, secret);
  if (asked.status === 0) {
    const hint = "Upgrade sudo-rs, or allow the user NOPASSWD.";
    throw new ConnectionError("sudo", "this sudo swallows what follows the password", hint);
  }
  const hint = "Check the password, and that sudoers lets this user run any command with no terminal.";
  throw new ConnectionError("sudo", `sudo refused (${lines(asked.stderr).join("; ")})`, hint);
}
