import { parseEnv } from "node:util";
import type { Flags } from "../spec/cluster.ts";
import { toArguments, toFlags } from "./dialect.ts";
import { isRemovedKubeletFlag } from "./removed-flags.ts";
import type { Flag } from "./static-pod.ts";

/** Those of kubeadm's environment file for the kubelet. A value may follow its flag as a word of its own. */
function wordsIn(file: string): string[] {
  const { KUBELET_KUBEADM_ARGS: line = "" } = parseEnv(file) as Record<string, string | undefined>;
  return line.trim().split(/\s+(?=-)/);
}

/** Only those of the form `--name=value`, with nothing in them that systemd would change. */
export const flagsAmong = (words: readonly string[]): Flag[] =>
  words.flatMap((word): Flag[] => {
    const [, name, value = ""] = /^--([\w-]+)=([^\s"'\\$]*)$/.exec(word) ?? [];
    return name === undefined ? [] : [[name, value]];
  });

export const kubeletFlagsIn = (file: string): Flag[] => flagsAmong(wordsIn(file));

/** Every word counts, and one with no value is a switch. */
export const kubeletArgumentsIn = (file: string): Flags =>
  toFlags(
    wordsIn(file).flatMap((word) => {
      const [, name, value = "true"] = /^--?([^=\s]+)(?:[=\s]+(.*))?$/s.exec(word) ?? [];
      return name === undefined ? [] : { name, value };
    }),
  );

/**
 * Swaps the pool's flags in kubeadm's environment file for the kubelet. It keeps the others, kubeadm's own and an
 * adopted node's, unless `version` has removed them.
 */
export function replaceKubeletFlags(file: string, previous: Flags, wanted: Flags, version: string): string {
  const kept = wordsIn(file).filter((flag) => {
    const [, name = ""] = /^--([^=\s]+)/.exec(flag) ?? [];
    const isReplaced = Object.hasOwn(previous, name) || Object.hasOwn(wanted, name);
    return flag !== "" && !isReplaced && !isRemovedKubeletFlag(name, version);
  });
  return `KUBELET_KUBEADM_ARGS="${[...kept, ...toArguments(wanted).map(({ name, value }) => `--${name}=${value}`)].join(" ")}"\n`;
}
