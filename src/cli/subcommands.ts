import type { Command } from "@commander-js/extra-typings";
import * as flag from "./flags.ts";

// Their types are left to be inferred, as those of the flags are.
export const subcommand = (parent: Command, name: string, description: string) =>
  parent.command(name).description(description).addOption(flag.outputFlag()).addOption(flag.verboseFlag());

export const clusterCommand = (parent: Command, name: string, description: string) =>
  subcommand(parent, name, description).addOption(flag.fileFlag()).addOption(flag.nameFlag());
