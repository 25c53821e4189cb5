import { sentDirectly } from "../src/artifacts/delivery/courier.ts";
import { packagedOrigin } from "../src/artifacts/packaged-origin.ts";
import { sourceOf } from "../src/artifacts/source.ts";
import { dialectOf } from "../src/kubeadm/dialect.ts";
import { localHostPreflight } from "../src/kubeadm/node-configuration.ts";
import { provideImages } from "../src/resources/runtime/images.ts";
import { installPrograms, stageVersion } from "../src/resources/software/programs.ts";
import { builder, packages } from "../test/e2e/support/machine.ts";

const kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf";

/** As kubeadm's manual has it, one node after another. The programs and images go to all hosts at once, over SSH. */
export async function upgradeWithPlainKubeadm(lab, { controlPlanes, workers, version }) {
  const [names, built] = [[...controlPlanes, ...workers], await packages(version)];
  const source = sourceOf(packagedOrigin(builder(), built));
  const configuration = {
    apiVersion: dialectOf(version).apiVersion,
    kind: "ClusterConfiguration",
    kubernetesVersion: version,
    imageRepository: built.names.repository,
    etcd: { local: { imageTag: built.names.etcdTag } },
    dns: { imageTag: built.names.corednsTag },
  };
  const stage = async (name) => {
    const [host, role] = [sentDirectly(await lab.host(name)), workers.includes(name) ? "worker" : "control-plane"];
    await stageVersion(host, version, source, (kubeadm) =>
      provideImages(host, { role, configuration, source: async () => source, kubeadm }),
    );
  };
  await Promise.all(names.map(stage));

  const ignored = `--ignore-preflight-errors=${[...localHostPreflight, "CoreDNSUnsupportedPlugins", "CoreDNSMigration", "CreateJob"].join(",")}`;
  for (const name of names) {
    await installPrograms(await lab.host(name), version, ["kubeadm"]);
    await lab.sh(name, `kubeadm upgrade ${name === names[0] ? `apply v${version} --yes` : "node"} ${ignored}`);
    await lab.sh(names[0], `${kubectl} drain ${name} --ignore-daemonsets`);
    await installPrograms(await lab.host(name), version, ["kubelet", "kubectl"]);
    await lab.sh(name, "systemctl restart kubelet");
    await lab.sh(names[0], `for _ in {1..60}; do ${kubectl} uncordon ${name} && exit || sleep 1; done; false`);
  }
  await lab.sh(
    names[0],
    `${kubectl} wait --for=jsonpath={.status.nodeInfo.kubeletVersion}=v${version} --for=condition=Ready --timeout=300s node --all`,
  );
}
