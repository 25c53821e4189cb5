import { script, type Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { dialFrom } from "../clients/host/tunnel.ts";
import { asObstacle, HttpClient, using } from "../clients/http.ts";
import { ports, type ComponentName } from "../kubeadm/paths.ts";
import { waitUntilClear, type Timeout } from "../wait.ts";
import { watchingForCrashes } from "./watch-for-crashes.ts";

type Process = ComponentName | "kubelet";

export const healthChecks: Record<Process, { port: number; path: string; tls: boolean }> = {
  // That alarm is the whole cluster's, and says nothing of whether this member has started well.
  etcd: { port: 2381, path: "/health?exclude=NOSPACE", tls: false },
  "kube-apiserver": { port: ports.api, path: "/readyz", tls: true },
  "kube-controller-manager": { port: 10257, path: "/healthz", tls: true },
  "kube-scheduler": { port: 10259, path: "/healthz", tls: true },
  kubelet: { port: 10248, path: "/healthz", tls: false },
};

/** Why a process is not healthy, if it is not. Asked directly, since a pod's status lags by up to 20 s. */
export async function healthProblem(host: Host, name: Process): Promise<string | undefined> {
  const { port, path, tls } = healthChecks[name];
  // Nothing secret is sent, and the connection never leaves the host, where two of these sign their own certificates.
  const client = new HttpClient(
    name,
    () => dialFrom(host, "localhost", port),
    tls ? { rejectUnauthorized: false } : undefined,
  );
  return using(client, () => client.text({ path, seconds: 5 })).then(() => undefined, asObstacle);
}

export async function awaitHealthy(host: Host, names: readonly Process[], { seconds, signal }: Timeout): Promise<void> {
  await watchingForCrashes(host, signal, async (watching) => {
    for (const name of names) {
      await waitUntilClear(() => healthProblem(host, name), {
        what: `${name} to be healthy`,
        seconds,
        signal: watching,
        intervalMs: 300,
      });
    }
  });
}

/** Shell that prints a component's process id. It goes by the port, since a user's pod may run a namesake program. */
export const printProcessId = (name: ComponentName): string =>
  `ss -Hltnp "sport = :${healthChecks[name].port}" | grep -oP -m1 'pid=\\K\\d+'`;
export async function processIds(host: Host, names: readonly ComponentName[]): Promise<string[]> {
  const found = await Promise.all(names.map((name) => run(host, script(`\n${printProcessId(name)} || true`))));
  return found.flatMap((output) => output.match(/\d+/) ?? []);
}

const exitScript = `
for pid in "\${@:2}"; do timeout "$1" tail --pid "$pid" --sleep-interval 0.1 --follow /dev/null; done`;

export async function awaitExit(host: Host, pids: readonly string[], { seconds }: Timeout): Promise<void> {
  await run(host, script(exitScript, `${seconds}`, ...pids));
}

/** Ends the processes in good order. Their manifests stay, so the kubelet starts them again. */
export async function endProcesses(host: Host, names: readonly ComponentName[], timeout: Timeout): Promise<void> {
  const pids = await processIds(host, names);
  if (pids.length > 0) await run(host, script(`\nkill "$@" || true`, ...pids));
  await awaitExit(host, pids, timeout);
}

export async function restartComponents(host: Host, names: readonly ComponentName[], timeout: Timeout): Promise<void> {
  await endProcesses(host, names, timeout);
  await awaitHealthy(host, names, timeout);
}
