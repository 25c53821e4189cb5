import { chmod, mkdir, readFile, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { renderKubeconfig } from "../clients/kube/kubeconfig.ts";
import { KeeladmError, messageOf, unlessMissing } from "../errors.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { nodePaths } from "../node/paths.ts";
import { readBootstrapSettings } from "./bootstrap-settings.ts";

const layouts = {
  kubeadm: { bootstrap: "/etc/kubernetes/bootstrap-kubelet.conf", real: kubeadmPaths.kubeletKubeconfig },
  gardener: { bootstrap: "/var/lib/kubelet/kubeconfig-bootstrap", real: "/var/lib/kubelet/kubeconfig-real" },
} as const;

export interface BootstrapResult {
  readonly outcome: "written" | "no-token" | "has-kubeconfig" | "has-certificate";
  /** The file that was written, or that decided against it. */
  readonly path: string;
}

/** Turns a bootstrap token into the kubeconfig with which a kubelet asks for its certificate. Every path is below `root`. */
export async function bootstrapKubelet(root = "/"): Promise<BootstrapResult> {
  const { apiServer, layout, tokenFile } = await readBootstrapSettings(join(root, nodePaths.state, "agent.yaml"));
  const tokenPath = join(root, resolve(nodePaths.state, tokenFile));
  const bytes = await naming("read", tokenPath, unlessMissing(readFile(tokenPath)));
  if (!bytes) return { outcome: "no-token", path: tokenPath };
  for (const [outcome, path] of [
    ["has-kubeconfig", join(root, layouts[layout].real)],
    ["has-certificate", join(root, kubeadmPaths.kubeletCertificate)],
  ] as const) {
    if (await naming("look for", path, unlessMissing(stat(path)))) return { outcome, path };
  }

  const token = bytes.toString().trim();
  if (token === "") throw new KeeladmError(`the bootstrap token in ${tokenPath} is empty`);
  if (/[^!-~]/.test(token)) throw new KeeladmError(`${tokenPath} should hold one token, as one word of UTF-8 text`);
  const name = "kubelet-bootstrap";
  const text = renderKubeconfig({
    name,
    userName: name,
    server: apiServer.server,
    ca: apiServer.caBundle,
    user: { token },
  });
  const path = join(root, layouts[layout].bootstrap);
  await naming("make", dirname(path), makeFolder(dirname(path)));
  await naming("write", path, writeFileAtomic(path, text, { mode: 0o600 }));
  return { outcome: "written", path };
}

/** One that exists keeps its mode. */
async function makeFolder(path: string): Promise<void> {
  if (await mkdir(path, { recursive: true, mode: 0o755 })) await chmod(path, 0o755);
}

function naming<T>(verb: string, path: string, operation: Promise<T>): Promise<T> {
  return operation.catch((cause: unknown) => {
    throw new KeeladmError(`cannot ${verb} ${path}: ${messageOf(cause)}`, { cause });
  });
}
