import { open, stat } from "node:fs/promises";
import { openBundle } from "../../artifacts/bundle-file.ts";
import { readProxy } from "../../artifacts/proxy.ts";
import { readRegistries } from "../../artifacts/registry-access.ts";
import { findContext } from "../../clients/kube/kubeconfig-files.ts";
import { UsageError } from "../../errors.ts";
import { readManifests } from "../../resources/addons/read-manifests.ts";
import { readValuesFiles } from "../../resources/addons/values-files.ts";
import { readPoolContents } from "../../resources/files/pool-contents.ts";
import type { Reference } from "../../spec/checks/references.ts";
import type { Cluster, Pool } from "../../spec/cluster.ts";
import { readSecret, resolvePath } from "../../spec/references.ts";
import { readCertificates, readIncludedFiles } from "../../state/included-files.ts";

/** Reads one thing with the code that `apply` reads it with, by way of a cluster that names nothing else. */
export async function readAlone(cluster: Cluster, reference: Reference, signal: AbortSignal): Promise<unknown> {
  const { key, name, path: place } = reference;
  const { directory, kubernetes } = cluster;
  const path = resolvePath(name, directory);
  const bare = { ...cluster, artifacts: { ...cluster.artifacts, registries: [], proxy: undefined } };
  const inPool = (contents: Partial<Pool>): Promise<unknown> => {
    const pools = cluster.pools
      .slice(0, 1)
      .map((pool) => ({ ...pool, files: [], hooks: { beforeJoin: [] }, ...contents }));
    return readPoolContents({ ...bare, pools });
  };
  switch (key) {
    case "fromEnv":
    case "fromFile":
      return place[2] === "proxy"
        ? readProxy(cluster)
        : readSecret(key === "fromEnv" ? { fromEnv: name } : { fromFile: name }, directory);
    case "source":
      return inPool({ files: [{ path: "/file", source: name, restart: [] }] });
    case "beforeJoin":
      return inPool({ hooks: { beforeJoin: [name] } });
    case "manifests":
      return readManifests(path);
    case "valuesFiles":
      return readValuesFiles([name], directory);
    case "chart":
      return requireArchive(path);
    case "bundles":
      return openBundle(path, signal);
    case "kubeconfig":
      return findContext({ kubeconfig: path, context: cluster.api.expose?.context }, process.env);
    case "policyFile":
      return readIncludedFiles({ ...cluster, kubernetes: { ...kubernetes, oidc: undefined } });
    case "caFile":
      if (place[1] === "backups") return readCertificates(path);
      if (place[2] === "oidc")
        return readIncludedFiles({ ...cluster, kubernetes: { ...kubernetes, audit: undefined } });
      return readRegistries({ ...bare, artifacts: { ...bare.artifacts, registries: [{ host: "any", caFile: name }] } });
    case "identityFile":
    case "configFile":
      // ssh reads these itself.
      return undefined;
  }
}

async function requireArchive(path: string): Promise<void> {
  if ((await stat(path)).isDirectory()) return;
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(2), 0, 2).finally(() => file.close());
  if (buffer.toString("hex") !== "1f8b")
    throw new UsageError(`${path} is neither a chart's folder nor its .tgz archive`);
}
