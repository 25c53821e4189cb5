import { ClusterFileError, formatProblem } from "../../src/spec/file-error.ts";
import { parseCluster } from "../../src/spec/load.ts";

/** Nine lines. What is appended continues the pool (four spaces), the list of pools or `spec` (two). */
export const smallest = `apiVersion: keeladm/v1
kind: Cluster
metadata: {name: prod}
spec:
  kubernetes: {version: 1.34.3}
  pools:
  - name: control
    role: control-plane
    hosts: [192.0.2.11]
`;

export const withHosts = (hosts: string) => smallest.replace("[192.0.2.11]", hosts);
export const withKubernetes = (keys: string) => smallest.replace("1.34.3}", `1.34.3, ${keys}}`);

/** Every key of the schema but `local`, which cannot stand beside `hosts`. */
export const complete = `# Production
apiVersion: keeladm/v1
kind: Cluster
metadata:
  name: prod
spec:
  kubernetes:
    version: 1.34.3
    apiServer:
      extraArgs:
        audit-log-maxage: 30
    controllerManager: {extraArgs: {profiling: false}}
    scheduler: {extraArgs: {v: 2}}
    etcd: {extraArgs: {log-level: warn}}
    kubeProxy: {enabled: true, mode: iptables}
  ssh:
    user: ubuntu
    port: 2222
    identityFile: ~/.ssh/clé
    sudoPassword: {fromEnv: SUDO_PASSWORD}
    jumpHost: ops@bastion.example.com:2200
    knownHostsFile: ./known_hosts
    configFile: ./ssh_config
    hostKeys: strict
  pools:
    - name: control
      role: control-plane
      schedulable: false
      hosts:
        - 192.0.2.11-192.0.2.13
    - name: metal
      role: worker
      labels: {disk: ssd}
      taints: ["dedicated=db:NoSchedule"]
      kubelet: {extraArgs: {v: 3}, configuration: {maxPods: 200}}
      ssh: {user: admin}
      hosts:
        - {address: db1.example.com, name: DB-1, privateAddress: 198.51.100.5, ssh: {port: 22}}
        - "root@[2001:db8::1]:2022"
  network: {cni: none, podCIDRs: [10.32.0.0/16], serviceCIDRs: [10.33.0.0/20]}
  api: {endpoint: api.example.com, extraSANs: ["*.example.com"]}
  kubeadm: {clusterConfiguration: {certificateValidityPeriod: 720h}}
  addons:
    - {name: metrics, helm: {chart: metrics-server, repo: "https://charts.example.com", version: 3.13.0, namespace: kube-system, values: {replicas: 2}, wait: false}}
    - {name: rbac, manifests: ./manifests}
  fakeTime: {enabled: true}
  backups: {every: 1h30m, keep: 4}
  adopted: {caCertHash: "sha256:${"ab".repeat(32)}"}
`;

/** Without what only kubeadm 1.31 and later can take, and with keeladm's own choices. */
export const forAnyVersion = complete.replace(/ {2}(kubeadm|adopted):.*\n/g, "").replace(", mode: iptables", "");

/** The lines that a user would see; none for a valid file. Any other failure is a bug, and is thrown. */
export function errorsIn(text: string) {
  try {
    parseCluster(text);
    return [];
  } catch (error) {
    if (!(error instanceof ClusterFileError)) throw error;
    return error.problems.map(formatProblem);
  }
}

/** A control plane and a worker in OpenStack. `settings` go into both pools, and `workers` then into the second. */
export function cloudFile(spec = {}, settings = {}, workers = {}) {
  const openstack = { count: 1, flavor: "small", image: "debian", ...settings };
  const pools = [
    { name: "control", role: "control-plane", openstack },
    { name: "worker", role: "worker", openstack: { ...openstack, ...workers } },
  ];
  const whole = { kubernetes: { version: "1.34.3" }, pools, ...spec };
  return JSON.stringify({ apiVersion: "keeladm/v1", kind: "Cluster", metadata: { name: "prod" }, spec: whole });
}
