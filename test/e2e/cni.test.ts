import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { cniAddon } from "../../src/resources/addons/cni.ts";
import { installRelease } from "../../src/resources/addons/helm.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { smallest } from "../spec/files.ts";
import { startBareApi } from "./support/bare-api.ts";
import { useHelm } from "./support/charts.ts";
import { never } from "./support/machine.ts";

// The tests reach no network, so the charts are brought to them: `helm pull --untar` each, as CNI_CHARTS/flannel and so on.
const charts = process.env.CNI_CHARTS;

describe.skipIf(!charts)("with the network plugins' own charts in CNI_CHARTS, a real API server accepts", () => {
  let api;

  beforeAll(async () => {
    await useHelm();
    api = await startBareApi({ flags: ["--allow-privileged"] });
  });

  afterAll(() => api?.stop());

  async function install(name, ...object) {
    const network = { cni: { name, mtu: 1400, chart: join(charts, name) }, podCIDRs: ["10.77.0.0/16"] };
    const { helm } = cniAddon(parseCluster(`${smallest}  network: ${JSON.stringify(network)}`));
    await installRelease(
      { api: api.client, kubeconfig: readFileSync(api.kubeconfig, "utf8"), signal: never },
      name,
      helm,
    );
    return JSON.parse(await api.kubectl("get", ...object, `--namespace=${helm.namespace}`, "--output=json"));
  }

  test("Flannel", async () => {
    const { data } = await install("flannel", "configmap/kube-flannel-cfg");
    expect(JSON.parse(data["net-conf.json"])).toMatchObject({ Network: "10.77.0.0/16", Backend: { MTU: 1400 } });
    const names = "--output=jsonpath={.spec.template.spec.containers[*].name}";
    expect(await api.kubectl("get", "daemonset/kube-flannel-ds", "--namespace=kube-flannel", names)).toContain(
      "kube-network-policies",
    );
  });

  test("Calico", async () => {
    expect((await install("calico", "installation/default")).spec.calicoNetwork).toEqual({
      bgp: "Disabled",
      ipPools: [expect.objectContaining({ cidr: "10.77.0.0/16", encapsulation: "VXLAN" })],
      linuxDataplane: "Nftables",
      nodeAddressAutodetectionV4: { kubernetes: "NodeInternalIP" },
      mtu: 1400,
    });
  });

  test("Cilium", async () => {
    const { items } = await install("cilium", "configmap/cilium-config", "daemonset/cilium");
    expect(items[0].data).toMatchObject({ ipam: "kubernetes", "kube-proxy-replacement": "true", mtu: "1400" });
    expect(items[1].spec.template.spec.containers[0].env).toEqual(
      expect.arrayContaining([
        { name: "KUBERNETES_SERVICE_HOST", value: "127.0.0.1" },
        { name: "KUBERNETES_SERVICE_PORT", value: "7445" },
      ]),
    );
  });
});
