import { packagedImagesPath } from "../../../src/artifacts/packaged-images.ts";
import { dialectOf } from "../../../src/kubeadm/dialect.ts";
import {
  localHostKubelet,
  localHostPreflight,
  localHostProxy,
  toYaml,
} from "../../../src/kubeadm/node-configuration.ts";
import { corefileOf } from "../../../src/resources/control-plane/corefile.ts";
import { setUpBridge, syncRoutes } from "../../../src/resources/network/pod-network.ts";

const ignored = `--ignore-preflight-errors=${localHostPreflight.join(",")}`;
const kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf";

/** The same bridge network that keeladm makes. Nodes get their pod ranges in the order in which they join. */
export async function preparePodNetwork(lab, names) {
  const ranges = new Map(names.map((name, index) => [name, `10.244.${index}.0/24`]));
  await Promise.all(
    names.map(async (name) => {
      await lab.sh(name, "sysctl -q net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1");
      await setUpBridge(await lab.host(name), lab.address(name), [ranges.get(name)], { podCIDRs: ["10.244.0.0/16"] });
      await syncRoutes(
        await lab.host(name),
        new Map(names.filter((other) => other !== name).map((other) => [ranges.get(other), lab.address(other)])),
      );
    }),
  );
}

/** Returns what kubeadm prints. The host stands in for a load balancer. */
export async function initWithPlainKubeadm(lab, first, version, extra = {}) {
  const images = JSON.parse(await lab.sh(first, `cat ${packagedImagesPath}`));
  const config = toYaml(
    {
      apiVersion: dialectOf(version).apiVersion,
      kind: "ClusterConfiguration",
      kubernetesVersion: version,
      controlPlaneEndpoint: `${lab.address(first)}:6443`,
      networking: { podSubnet: "10.244.0.0/16" },
      imageRepository: images.repository,
      etcd: { local: { imageTag: images.etcdTag } },
      dns: { imageTag: images.corednsTag },
      ...extra,
    },
    { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration", ...localHostKubelet },
    {
      apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
      kind: "KubeProxyConfiguration",
      mode: "nftables",
      ...localHostProxy,
    },
  );
  return lab.sh(
    first,
    `cat >/root/kubeadm.yaml && kubeadm init --config /root/kubeadm.yaml --upload-certs ${ignored}`,
    config,
  );
}

/** kubeadm as its manual has it: init, and then each join in turn. */
export async function createWithPlainKubeadm(lab, { controlPlanes, workers, version, extra = {} }) {
  const [first, ...others] = controlPlanes;
  const output = await initWithPlainKubeadm(lab, first, version, extra);
  await lab.sh(first, `${kubectl} replace -f -`, JSON.stringify(corefileOf("cluster.local", true)));
  const [asControlPlane, asWorker] = output.replaceAll("\\\n", "").match(/kubeadm join .*/g);
  for (const name of others) await lab.sh(name, `${asControlPlane} ${ignored}`);
  for (const name of workers) await lab.sh(name, `${asWorker} ${ignored}`);
  await lab.sh(
    first,
    `${kubectl} wait --for=condition=Ready --timeout=300s node ${[...controlPlanes, ...workers].join(" ")}`,
  );
}
