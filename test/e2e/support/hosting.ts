import { readFileSync } from "node:fs";
import { localKubeconfigPath } from "../../../src/operations/local/clusters.ts";
import { prepareHosting } from "../../../src/operations/local/hosting.ts";
import { localGateway } from "../../../src/resources/hosted/local/gateway.ts";
import { localStorageClass } from "../../../src/resources/hosted/local/volumes.ts";
import { loadCluster } from "../../../src/spec/load.ts";
import { keeladmWith, kubectlWith } from "./cli.ts";
import { Lab } from "./lab.ts";

/** A cluster that `keeladm up` makes. Its `lab` reaches the hosts past keeladm. */
export async function upCluster(name, ...flags) {
  const [keeladm, lab] = [keeladmWith(["--name", name]), new Lab(name)];
  await keeladm.ok("up", ...flags);
  await lab.boot();
  return { name, keeladm, lab, kubectl: await kubectlWith(readFileSync(localKubeconfigPath(name), "utf8")) };
}

/** A cluster that hosts others, with what their files say of it. */
export async function startHosting(...flags) {
  const hosting = await upCluster("dev", "--from", "packages", ...flags);
  const gateway = { host: hosting.lab.address("control-1"), port: localGateway.port };
  const kubeconfig = localKubeconfigPath("dev");
  return {
    ...hosting,
    gateway,
    kubeconfig,
    /** For a control-plane pool. */
    hosted: (more = {}) => ({ hosted: { kubeconfig, storageClass: localStorageClass, replicas: 1, ...more } }),
    api: (name, more = {}) => ({
      endpoint: `${gateway.host}:${gateway.port}`,
      expose: { via: "gateway-api", gateway: localGateway.reference, hosts: [`${name}.example`], ...more },
    }),
    /** Gives it the gateway, the volumes and the images for a file's control plane, as `up` does. */
    prepare: async (file) => prepareHosting(await loadCluster(file), {}),
    /** By name, without those of the upkeep. */
    async pods(namespace, part = "etcd,api,controllers") {
      const selector = `app.kubernetes.io/component in (${part})`;
      return (await hosting.kubectl.json("get", "pods", "--namespace", namespace, "--selector", selector)).items;
    },
  };
}
