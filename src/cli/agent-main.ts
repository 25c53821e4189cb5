// The entry point of the small bundle that `apply` puts on nodes. It is `keeladm agent run` without the other commands.
import { runAgent } from "../agent/run.ts";

await runAgent(new AbortController().signal, (message) => process.stderr.write(`${message}\n`));
