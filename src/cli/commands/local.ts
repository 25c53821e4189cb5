import writeFileAtomic from "write-file-atomic";
import { thisMachine } from "../../clients/host/this-machine.ts";
import { shellLine } from "../../clients/ssh/arguments.ts";
import { kubeconfig } from "../../operations/kubeconfig.ts";
import {
  hostingNameOf,
  listLocalClusters,
  localKubeconfigPath,
  removeLocalCluster,
} from "../../operations/local/clusters.ts";
import { draftLocalCluster, type LocalClusterRequest } from "../../operations/local/draft.ts";
import { leaveHosting, prepareHosting } from "../../operations/local/hosting.ts";
import { status } from "../../operations/status.ts";
import { installLocalHostTools, requireLocalHostTools } from "../../providers/local/requirements.ts";
import { interactively, type ConsentFlags } from "../interaction.ts";
import type { Invocation } from "../invocation.ts";
import { printResult, say, table, warn } from "../output.ts";
import { applyAsAsked, destroy, printApplied, summarise, type ApplyFlags } from "./converge.ts";
import { formatNodes } from "./status.ts";

const origins = { upstream: "upstream's releases and images", packages: "Debian's and conda-forge's packages" };

export async function up(
  flags: Invocation & LocalClusterRequest & ApplyFlags & { readonly installTools?: boolean | undefined },
): Promise<void> {
  const { name, signal } = flags;
  if (flags.installTools && !flags.dryRun) await installLocalHostTools(thisMachine({ signal }), say, flags);
  await requireLocalHostTools(flags);
  const { cluster, save } = await draftLocalCluster(flags, say);
  for (const { message } of cluster.warnings) warn(message);
  say(`Kubernetes ${cluster.kubernetes.version} comes from ${origins[cluster.artifacts.from]}.`);

  const prepared = await interactively(flags, (options) =>
    prepareHosting(cluster, { ...options, dryRun: flags.dryRun }),
  );
  if (flags.dryRun && prepared?.actions.length) {
    const rest = `the rest is planned once ${hostingNameOf(cluster)} can host a control plane`;
    return printApplied(flags, hostingNameOf(cluster) ?? name, { ...prepared, warnings: [...prepared.warnings, rest] });
  }

  // The file is stored once work starts, so that a request which is refused leaves the old one in force.
  const applied = await applyAsAsked(cluster, flags, save);
  if (flags.dryRun) return printApplied(flags, name, applied);
  save();
  const path = localKubeconfigPath(name);
  const [config, state] = await Promise.all([kubeconfig(cluster, { signal }), status(cluster, { signal })]);
  await writeFileAtomic(path, config, { mode: 0o600 });
  say(summarise(name, applied));
  printResult(flags.output, { ...state, ...applied, kubeconfig: path }, () => formatNodes(state));
  say(`\nTo use it:    export KUBECONFIG=${shellLine([path])}\nTo remove it: keeladm down --name ${name}`);
}

export async function down(flags: Invocation & ConsentFlags & { readonly name: string }): Promise<void> {
  // The removal itself reads no file and no host, so that it works on what a failed `up` has left.
  if (flags.dryRun) return destroy(flags);
  const { name, signal, output } = flags;
  await leaveHosting(name, signal);
  const removed = await removeLocalCluster(name, signal);
  printResult(output, { name, removed }, () =>
    removed ? `Removed ${name}.` : `There is no local cluster named ${name}.`,
  );
}

export async function list({ signal, output }: Invocation): Promise<void> {
  const clusters = await listLocalClusters(signal);
  const rows = clusters.map(({ name, hosts, running }) => [name, `${hosts}`, `${running}`]);
  printResult(output, { clusters }, () =>
    rows.length === 0 ? "No local clusters." : table([["NAME", "HOSTS", "RUNNING"], ...rows]),
  );
}
