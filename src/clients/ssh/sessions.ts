import pLimit from "p-limit";
import type { Argv, Command } from "../host/host.ts";
import { shellLine } from "./arguments.ts";

/** sshd allows ten sessions on a connection by default. The master holds one, and one may still be closing. */
const maxSessions = 8;

// A line that a broken connection cut short has no NUL, and is not run. All that follows the NUL is the command's input.
// With -p, bash takes no start-up file, option or function from the login's environment.
const awaitCommand: Argv = ["bash", "--norc", "-p", "-c", `IFS= read -r -d '' line && eval "exec $line"`];

/** The sessions of one SSH connection: never more than sshd allows, and one for each command. */
export class Sessions {
  #sparesWanted = 0;
  readonly #open: (argv: Argv) => Command;
  readonly #limit = pLimit(maxSessions);
  readonly #spares = new Set<Command>();

  constructor(open: (argv: Argv) => Command) {
    this.#open = open;
  }

  /** Opening a session takes two round trips. So over a slow link, this many are opened ahead of their commands. */
  keepSpares(count: number): void {
    this.#sparesWanted = count;
    this.#openSpares();
  }

  start(argv: Argv): Promise<Command> {
    return new Promise((resolve, reject) => {
      this.#limit(() => {
        const command = this.#inSpare(argv) ?? this.#open(argv);
        this.#openSpares();
        resolve(command);
        return command.exited;
      }).catch(reject);
    });
  }

  #inSpare(argv: Argv): Command | undefined {
    const [spare] = this.#spares;
    if (!spare) return undefined;
    this.#spares.delete(spare);
    spare.stdin.write(`${shellLine(argv)}\0`);
    return spare;
  }

  #openSpares(): void {
    while (this.#spares.size < Math.min(this.#sparesWanted, maxSessions - this.#limit.activeCount)) {
      const spare = this.#open(awaitCommand);
      const forget = (): boolean => this.#spares.delete(spare);
      this.#spares.add(spare);
      spare.exited.then(forget, forget);
    }
  }
}
