import { machineAddress, machineKubeconfig } from "../../operations/machine.ts";
import { machineObjectSchema } from "../../providers/machine-object.ts";
import { checkFile, readUserFile } from "../../spec/checked-file.ts";
import type { SshSettings } from "../../spec/cluster.ts";
import { displayName } from "../../spec/read-input.ts";
import { interactively } from "../interaction.ts";
import type { Invocation } from "../invocation.ts";
import { printResult } from "../output.ts";

const readMachine = async (path: string): Promise<unknown> =>
  checkFile(machineObjectSchema, await readUserFile(path), displayName(path)).value;

export async function ip({ output }: Invocation, path: string): Promise<void> {
  const address = machineAddress(await readMachine(path));
  printResult(output, address, () => address);
}

export async function kubeconfig(flags: Invocation & { readonly ssh: SshSettings }, path: string): Promise<void> {
  const machine = await readMachine(path);
  const text = await interactively(flags, (options) => machineKubeconfig(machine, { ...options, ssh: flags.ssh }));
  printResult(flags.output, text, () => text.trimEnd());
}
