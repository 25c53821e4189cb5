import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { script } from "../../../src/clients/host/host.ts";
import { run } from "../../../src/clients/host/run.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { asObstacle } from "../../../src/clients/http.ts";
import { connect } from "../../../src/clients/kube/connect.ts";
import { renderKubeconfig } from "../../../src/clients/kube/kubeconfig.ts";
import { waitUntilClear } from "../../../src/wait.ts";
import { newAuthority } from "../../clients/kube/pki.ts";
import { start, succeeding } from "./cli.ts";
import { crdFolder } from "./crds.ts";
import { cachedFolder, never, packages, version } from "./machine.ts";

const unpack = `
for name in etcd kube-apiserver; do
  tar -xOf "$1/$name.tar" layer.tar | tar -x -C "$2" --strip-components=4 "./usr/local/bin/$name"
done`;

/** Ports that were free a moment ago, and differ from each other. */
export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** Starts a server that ends with this process, however that ends. `ended` rejects with the last of its log. */
export function startDaemon(program, args, options) {
  const { child, done } = start("setpriv", ["--pdeathsig", "KILL", program, ...args], options);
  const ended = done.then(({ stdout, stderr }) => {
    throw new Error(`${program} ended:\n${(stdout + stderr).slice(-3000)}`);
  });
  ended.catch(() => {});
  const stop = async () => {
    child.kill("SIGKILL");
    await done;
  };
  return { ended, stop };
}

/**
 * A real etcd and a real API server on this machine, with no nodes and no controllers. Call `stop` when done.
 * `names` go into its certificate, `flags` to the API server, and `crds` are files in `crdFolder`.
 */
export async function startBareApi({ names = [], flags = [], crds = [], address = "127.0.0.1" } = {}) {
  if (!process.env.KEELADM_TEST_RUN)
    throw new Error("an API server needs the network namespace of the tests in test/e2e");
  const { images, programs } = await packages();
  const servers = await cachedFolder(`bare-api-${version}`, (draft) =>
    run(thisMachine(), script(unpack, images, draft)),
  );
  const folder = mkdtempSync(join(tmpdir(), "keeladm-api-"));
  const authority = newAuthority(folder);
  const serving = authority.issue("server", "/CN=kube-apiserver", [address, ...names]);
  const [port, etcdPort, peerPort] = await freePorts(3);
  const [server, etcdUrl] = [`https://${address}:${port}`, `http://127.0.0.1:${etcdPort}`];

  const daemons = [
    startDaemon(join(servers, "etcd"), [
      `--data-dir=${join(folder, "etcd")}`,
      `--listen-client-urls=${etcdUrl}`,
      `--advertise-client-urls=${etcdUrl}`,
      `--listen-peer-urls=http://127.0.0.1:${peerPort}`,
      "--unsafe-no-fsync",
    ]),
    startDaemon(join(servers, "kube-apiserver"), [
      `--etcd-servers=${etcdUrl}`,
      `--bind-address=${address}`,
      "--advertise-address=127.0.0.1",
      // It would refuse to publish a loopback address.
      "--endpoint-reconciler-type=none",
      `--secure-port=${port}`,
      `--tls-cert-file=${serving.certFile}`,
      `--tls-private-key-file=${serving.keyFile}`,
      `--client-ca-file=${authority.certFile}`,
      "--authorization-mode=RBAC",
      // It dials a webhook's Service at its cluster IP. No kube-proxy catches that here, so any other range would take
      // the call to this machine's network.
      "--service-cluster-ip-range=127.96.0.0/16",
      "--service-account-issuer=https://kubernetes.default.svc",
      `--service-account-key-file=${serving.certFile}`,
      `--service-account-signing-key-file=${serving.keyFile}`,
      // No controller makes the account that this would ask of each pod.
      "--disable-admission-plugins=ServiceAccount",
      ...flags,
    ]),
  ];

  /** Writes a kubeconfig with a new client certificate, and returns its path. */
  const login = (userName, group) => {
    const { cert, key } = authority.issue(`user-${userName}`, `/O=${group}/CN=${userName}`);
    const path = join(folder, `${userName}.kubeconfig`);
    writeFileSync(path, renderKubeconfig({ name: "bare", userName, server, ca: authority.cert, user: { cert, key } }));
    return path;
  };
  const kubeconfig = login("admin", "system:masters");
  const stopping = new AbortController();
  const { client } = await connect({ kubeconfig, signal: stopping.signal });
  const stop = async () => {
    stopping.abort();
    await Promise.all(daemons.map((daemon) => daemon.stop()));
    rmSync(folder, { recursive: true, force: true });
  };
  const tryKubectl = (...args) =>
    start(join(programs, "kubectl"), [`--kubeconfig=${kubeconfig}`, `--cache-dir=${folder}`, ...args]).done;
  const kubectl = async (...args) => (await succeeding(tryKubectl(...args))).stdout.trim();
  const installCrds = async (...files) => {
    const sources = files.flatMap((name) => ["-f", join(crdFolder, name)]);
    await kubectl("apply", "--server-side", "--validate=false", ...sources);
    const notEstablished = async () => {
      const { items } = await client.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", (crd) => crd);
      const established = ({ type, status }) => type === "Established" && status === "True";
      return items.find(({ status }) => !status.conditions?.some(established))?.metadata.name;
    };
    await waitUntilClear(notEstablished, { what: "the CRDs", seconds: 120, signal: never });
  };

  try {
    const notReady = async () =>
      (await client.send({ path: "/api/v1/namespaces/default" }).then(() => undefined, asObstacle)) ??
      ((await tryKubectl("get", "--raw=/readyz")).stderr || undefined);
    const waiting = { what: "the API server", seconds: 180, signal: stopping.signal };
    await Promise.race([waitUntilClear(notReady, waiting), ...daemons.map(({ ended }) => ended)]);
    if (crds.length > 0) await installCrds(...crds);
  } catch (error) {
    await stop();
    throw error;
  }
  return { kubeconfig, server, port, folder, authority, client, login, kubectl, tryKubectl, installCrds, stop };
}
