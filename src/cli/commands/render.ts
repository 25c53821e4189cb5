import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { messageOf, UsageError } from "../../errors.ts";
import { render as renderCluster } from "../../operations/render.ts";
import { clusterOf, type ClusterInvocation } from "../invocation.ts";
import { printResult, table, warn } from "../output.ts";

export async function render(flags: ClusterInvocation & { readonly out: string }): Promise<void> {
  const rendering = renderCluster(await clusterOf(flags), { verbosity: flags.verbose ? 2 : 0 });
  for (const warning of rendering.warnings) warn(warning);
  for (const { name, command, files } of rendering.nodes) {
    // No word of a command needs quoting: each is fixed, a placeholder, or a checked address.
    for (const [file, text] of Object.entries({ ...files, command: `${command.join(" ")}\n` })) {
      const path = join(flags.out, name, file);
      await mkdir(dirname(path), { recursive: true })
        .then(() => writeFile(path, text))
        .catch((cause: unknown) => {
          throw new UsageError(`cannot write ${path}: ${messageOf(cause)}`, { cause });
        });
    }
  }
  printResult(flags.output, rendering, () =>
    table(rendering.nodes.map(({ name, step }) => [join(flags.out, name), step])),
  );
}
