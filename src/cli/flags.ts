import { InvalidArgumentError, Option } from "@commander-js/extra-typings";
import { BadValue, parsePort } from "../spec/addresses.ts";
import { parseCount, parseDuration, parseName } from "../spec/values.ts";

/** Lets a flag take the same values as the file's key does. */
export function parsed<T>(parse: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw error instanceof BadValue ? new InvalidArgumentError(error.message) : error;
    }
  };
}

/** A flag that may be repeated, and may list several values with commas. */
export const listed = (text: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean),
];
export const portOrAny = parsed((text) => (text === "0" ? 0 : parsePort(text)));

export const repeated = (text: string, earlier: string[] = []): string[] => [...earlier, text];

// Their types are left to be inferred, since commander's typings read each flag's name and type from them.
export const outputFlag = () =>
  new Option("-o, --output <format>", "how the result is printed")
    .choices(["text", "json"] as const)
    .default("text" as const);
export const verboseFlag = () => new Option("--verbose", "show kubeadm's output in detail, and stack traces");
export const fileFlag = () =>
  new Option("-f, --file <file>", "the cluster file, or - for standard input (default: ./cluster.yaml)");
export const nameFlag = () =>
  new Option("--name <name>", "in place of a file, a cluster made by `keeladm up`")
    .argParser(parsed(parseName))
    .conflicts("file");
export const localNameFlag = () =>
  new Option("--name <name>", "the cluster's name").argParser(parsed(parseName)).default("dev");
export const pruneFlag = () => new Option("--prune", "remove the nodes and add-ons that have left the file");
export const yesFlag = () => new Option("-y, --yes", "do not ask before restarting or removing something");
export const confirmFlag = () => new Option("--confirm <name>", "the cluster's name, to allow a large removal");
export const drainTimeoutFlag = () =>
  new Option(
    "--drain-timeout <duration>",
    "how long a node's pods may take to leave (default: the file's timeouts.drain)",
  ).argParser(parsed(parseDuration));
export const fromFlag = (standard: string) =>
  new Option("--from <source>", `where programs and images come from (default: ${standard})`).choices([
    "upstream",
    "packages",
  ] as const);
export const concurrencyFlag = () =>
  new Option("--concurrency <count>", "how many hosts at once (default: 32)").argParser(parsed(parseCount));
export const traceFlag = () => new Option("--trace <file>", "write a Chrome trace of every step on every host");
export const unmanagedPodsFlag = () =>
  new Option("--delete-unmanaged-pods", "let a drain end pods that no controller would bring back");

export const dryRunFlag = () => new Option("--dry-run", "print the plan, and change nothing");
