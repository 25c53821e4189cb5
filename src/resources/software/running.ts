// What the kubelet and containerd run now, which may not be what is installed or what their files say.

import { shell } from "../../clients/host/shell.ts";
import type { Difference } from "../../kubeadm/differences.ts";
import { flagsAmong, kubeletFlagsIn } from "../../kubeadm/kubelet-flags.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { pairsIn, type Probe } from "../../node/probes.ts";
import printRunningText from "./print-running.sh";

export interface RunningFacts {
  /** Known for a node that has joined. */
  readonly kubeletVersions: { readonly installed?: string | undefined; readonly running?: string | undefined };
  /** Set if its program was replaced while it ran. */
  readonly oldContainerdVersion: string | undefined;
  /** The flags of kubeadm's file that the running kubelet lacks. */
  readonly unreadKubeletFlags: readonly Difference[];
  /** Those that it has, and that a later word of its command line undoes. */
  readonly overriddenKubeletFlags: readonly Difference[];
}

declare module "../../node/facts.ts" {
  interface Facts extends RunningFacts {}
}

const printRunningScript = shell(printRunningText, {
  node_record: nodePaths.record,
  saved_version: nodePaths.kubeletVersion,
  kubelet_flags: kubeadmPaths.kubeletFlags,
});

export const runningProbe: Probe = {
  commands: { running: printRunningScript },
  parse(text): RunningFacts {
    const all = (name: string): string[] =>
      pairsIn(text("running"), /^(\S+) (.*)$/gm).flatMap(([key, value]) => (key === name ? value : []));
    const version = (name: string): string | undefined => /\d+\.\d+\.\d+/.exec(all(name).join())?.[0];
    const [wanted, given] = [kubeletFlagsIn(all("flags").join()), flagsAmong(all("word"))];
    const differing = wanted
      .map(([name, to]) => ({ name, to, values: given.flatMap(([other, value]) => (other === name ? value : [])) }))
      .filter(
        ({ name, to, values }) => values.at(-1) !== to && wanted.findLast(([other]) => other === name)?.[1] === to,
      );
    const shown = (isGiven: boolean): Difference[] =>
      differing
        .filter(({ to, values }) => values.includes(to) === isGiven)
        .map(({ name, to, values }) => ({ path: `--${name}`, from: values.at(-1), to }));
    return {
      kubeletVersions: { installed: version("installed"), running: version("kubelet") },
      oldContainerdVersion: version("containerd"),
      unreadKubeletFlags: shown(false),
      overriddenKubeletFlags: shown(true),
    };
  },
};
