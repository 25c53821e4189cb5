import { kubeletUnit } from "../artifacts/runtime-files.ts";
import { script, type Host } from "../clients/host/host.ts";
import { exclusively } from "../clients/host/lock.ts";
import { attempt, lastLines, lines } from "../clients/host/run.ts";
import { shell } from "../clients/host/shell.ts";
import { KeeladmError } from "../errors.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { lineRedactor } from "../redact.ts";
import { tracedMoments } from "../trace.ts";
import { baselineFiles, saveBaselineFunction } from "./baseline.ts";
import { nodePaths } from "./paths.ts";
import kubeadmText from "./scripts/run-kubeadm.sh";

export interface KubeadmOptions {
  /** Receives kubeadm's output, with secrets removed. */
  readonly onLine: (line: string) => void;
  readonly verbose: boolean;
}

const pidFile = `${nodePaths.runtime}/kubeadm.pid`;

const kubeadmScript = shell(
  kubeadmText,
  {
    runtime_dir: nodePaths.runtime,
    pid_file: pidFile,
    pending_record: nodePaths.pendingRecord,
    node_record: nodePaths.record,
    founding_record: nodePaths.founding,
    baseline_dir: nodePaths.baseline,
    baseline_files: baselineFiles,
    // The CIS Benchmark wants these closed to other users, and kubeadm opens the first each time that it writes it.
    private_files: [kubeadmPaths.kubeletConfig, kubeletUnit.path, `${kubeletUnit.path}.d/10-kubeadm.conf`],
  },
  saveBaselineFunction,
);

async function execute(
  host: Host,
  mode: "joins" | "plain",
  args: readonly string[],
  { onLine, verbose }: KubeadmOptions,
): Promise<void> {
  const argv = exclusively(script(kubeadmScript, mode, ...args, ...(verbose ? ["--v=2"] : [])));
  const [mark, redact] = [tracedMoments(), lineRedactor()];
  const onOutput = (line: string): void => {
    const shown = redact(line);
    mark(shown);
    onLine(shown);
  };
  const { status, stdout, stderr } = await attempt(host, argv, { onLine: onOutput });
  if (status === 0) return;
  const said = lines(stdout + stderr).filter(
    (line) => !/^(To see the stack trace|I\d{4} |\t.*\.go:\d+|k8s\.io\/|github\.com\/|runtime\.)/.test(line),
  );
  const errorAt = said.findLastIndex((line) => /^error\b/.test(line));
  const relevant = [
    ...said.filter((line, index) => index < errorAt && line.includes("[ERROR ")),
    ...said.slice(Math.max(errorAt, 0)),
  ];
  const command = args.filter((word) => !word.startsWith("-")).join(" ");
  throw new KeeladmError([`kubeadm ${command} failed`, ...lastLines(relevant.join("\n"), 10)].join("\n"));
}

export function runKubeadm(host: Host, args: readonly string[], options: KubeadmOptions): Promise<void> {
  return execute(host, "plain", args, options);
}

/** Runs `init` or `join`. On success the pending record becomes the node's. */
export function runKubeadmToJoin(host: Host, args: readonly string[], options: KubeadmOptions): Promise<void> {
  return execute(host, "joins", args, options);
}

const stopScript = `
pid=$(cat ${pidFile}) && [[ $(</proc/$pid/comm) == kubeadm ]] && kill "$pid"`;

/** Ends a kubeadm that waits for what will not come, so that the next run need not wait for its timeout. */
export async function stopKubeadm(host: Host): Promise<void> {
  await attempt(host, script(stopScript));
}
