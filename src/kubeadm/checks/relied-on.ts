// The settings on which keeladm's ports, probes, paths and logins depend, and the values that they may have.
import { joinHostPort } from "../../spec/addresses.ts";
import { mayLabelItself } from "../../spec/checks/self-join.ts";
import { sections, writtenFlags, type Section, type Setting } from "../../spec/checks/written-flags.ts";
import type { Cluster, Pool } from "../../spec/cluster.ts";
import type { Finding } from "../../spec/file-error.ts";
import { containerdSocket } from "../node-configuration.ts";
import { kubeadmPaths, ports } from "../paths.ts";
import { kubeletSettingsOf } from "./places.ts";

type Allows = (values: readonly string[]) => boolean;

/**
 * What another value costs. `breaks`: keeladm cannot run the cluster. `risks`: it may work with files or programs of the
 * user's own, as an adopted cluster shows by running. `weakens`: it works, less well.
 */
type Cost = "breaks" | "risks" | "weakens";

/** `names` are flags and a kubelet's fields, with spaces between them. */
type Rule = readonly [names: string, allows: Allows, cost: Cost, why: string];

const { pki, ca, root } = kubeadmPaths;

// Of a flag that takes one value, the last counts. One that takes a list adds up.
const is =
  (...allowed: readonly (string | number | undefined)[]): Allows =>
  (values) =>
    allowed.some((each) => each !== undefined && `${each}` === values.at(-1)?.replace(/(?<=.)\/$/, ""));
const itemsOf = (values: readonly string[]): string[] =>
  values
    .join()
    .split(",")
    .map((item) => item.trim());
const holds =
  (...wanted: readonly string[]): Allows =>
  (values) =>
    itemsOf(values).some((item) => wanted.includes(item));
const never = is("");
const notOff: Allows = (values) => !/^(0|f|false)$/i.test(values.at(-1) ?? "");
const notOn: Allows = (values) => !/^(1|t|true)$/i.test(values.at(-1) ?? "");
const always: Allows = () => true;

const anyAddress = ["0.0.0.0", "::"];
const loopback = ["127.0.0.1", "::1"];
const urls = (scheme: string, hosts: readonly (string | undefined)[], port: number): string[] =>
  hosts.flatMap((host) => (host === undefined ? [] : `${scheme}://${joinHostPort(host, port)}`));

const exits: Rule = [
  "help version write-config-to runonce runOnce",
  is("", "false"),
  "breaks",
  "the program would exit",
];
const perNode = "each node has its own";
const addressKeys = `${perNode}; give a host privateAddress, or its pool nodeInterface`;
const issued = "keeladm issues, renews and backs up kubeadm's own certificates and keys";

const keyFiles = (files: Readonly<Record<string, string>>, why = issued): Rule[] =>
  Object.entries(files).map(([names, file]) => [names, is(`${pki}/${file}`), "risks", why]);

/** What the file says of the nodes that share a setting. A name and an address count only if there is one node. */
interface Sharers {
  readonly isSingle: boolean;
  readonly name?: string | undefined;
  readonly address?: string | undefined;
}

function sharersIn(pools: readonly Pool[]): Sharers {
  const sizeOf = ({ hosts, local, openstack, provider }: Pool): number =>
    hosts?.length ?? (local ?? openstack ?? provider)?.count ?? Infinity;
  const isSingle = pools.reduce((sum, pool) => sum + sizeOf(pool), 0) <= 1;
  const [host] = isSingle ? pools.flatMap(({ hosts = [] }) => hosts) : [];
  return { isSingle, name: host?.name, address: host?.privateAddress ?? host?.address };
}

const ranges = (names: string, key: "podCIDRs" | "serviceCIDRs", { network }: Cluster): Rule => [
  names,
  is(network[key].join()),
  "risks",
  `use network.${key}`,
];

/** The API groups without which no node joins, or keeladm cannot keep its records. */
const neededApis =
  /^(api\/(all|ga)|(api\/)?v1|(apps|(rbac\.authorization|certificates|coordination|discovery)\.k8s\.io)\/v1)=false$/;

const apiServerRules = (cluster: Cluster, { address }: Sharers): Rule[] => [
  ["advertise-address", is(address), "risks", addressKeys],
  ["bind-address", is(...anyAddress), "breaks", "it is probed on localhost, and the nodes dial its own address"],
  [
    "secure-port",
    is(ports.api),
    "breaks",
    `the nodes' balancers dial ${ports.api}; api.endpoint names another port for people`,
  ],
  ...keyFiles(
    { "tls-cert-file": "apiserver.crt", "tls-private-key-file": "apiserver.key" },
    "the nodes trust only the cluster's CA; add names with api.extraSANs, or a certificate with tls-sni-cert-key",
  ),
  ...keyFiles({ "client-ca-file": "ca.crt" }, "keeladm and the nodes log in with certificates of the cluster's CA"),
  ...keyFiles({
    "etcd-cafile": "etcd/ca.crt",
    "etcd-certfile": "apiserver-etcd-client.crt",
    "etcd-keyfile": "apiserver-etcd-client.key",
    "service-account-signing-key-file": "sa.key",
  }),
  ["service-account-signing-endpoint", never, "risks", issued],
  ["service-account-key-file", holds(`${pki}/sa.pub`, `${pki}/sa.key`), "risks", `list ${pki}/sa.pub too`],
  [
    "etcd-servers",
    holds(...urls("https", [...loopback, "localhost", address], ports.etcdClient)),
    "risks",
    "each API server uses the etcd beside it",
  ],
  ["anonymous-auth", notOff, "breaks", "the kubelet, the balancers and keeladm probe /readyz with no login"],
  [
    "authorization-mode",
    (values) => holds("AlwaysAllow")(values) || (holds("Node")(values) && holds("RBAC")(values)),
    "risks",
    "the nodes and keeladm need both Node and RBAC in it",
  ],
  ["enable-bootstrap-token-auth", notOff, "risks", "nodes join with a bootstrap token"],
  [
    "allow-privileged",
    notOff,
    "risks",
    "kube-proxy and the network plugins run privileged; use kubernetes.podSecurity",
  ],
  [
    "runtime-config",
    (values) => holds("api/ga=true")(values) || !itemsOf(values).some((item) => neededApis.test(item)),
    "risks",
    "it turns off an API that the nodes or keeladm use",
  ],
  [
    "disable-admission-plugins",
    (values) => !holds("ServiceAccount")(values),
    "risks",
    "pods need the ServiceAccount plugin to log in",
  ],
  [
    "enable-admission-plugins",
    holds("NodeRestriction"),
    "weakens",
    "it replaces kubeadm's list, and without NodeRestriction one node can change another",
  ],
  ranges("service-cluster-ip-range", "serviceCIDRs", cluster),
];

const probedRules = (port: number, { isSingle }: Sharers): Rule[] => [
  ["secure-port", is(port), "breaks", `keeladm probes it on port ${port}`],
  ["bind-address", is(...anyAddress, ...loopback), "breaks", "keeladm probes it on localhost; 0.0.0.0 serves that too"],
  [
    "authorization-always-allow-paths",
    (values) =>
      itemsOf(values).some(
        (path) => path === "/healthz" || (path.endsWith("*") && "/healthz".startsWith(path.slice(0, -1))),
      ),
    "breaks",
    "keeladm probes /healthz with no login",
  ],
  ["leader-elect", isSingle ? always : notOff, "risks", "it would be active on every control plane at once"],
];

/** Each by its short name and its long one. */
const joiningControllers = [
  ["csrapproving", "certificatesigningrequest-approving-controller"],
  ["csrsigning", "certificatesigningrequest-signing-controller"],
];

const runsAll =
  (controllers: readonly string[][]): Allows =>
  (values) =>
    controllers.every(
      (names) => holds(...names)(values) || (holds("*")(values) && !holds(...names.map((name) => `-${name}`))(values)),
    );

function controllerManagerRules(cluster: Cluster, sharers: Sharers): Rule[] {
  const needsNodeRanges = !["none", "calico"].includes(cluster.network.cni.name);
  const ipam = needsNodeRanges ? [["nodeipam", "node-ipam-controller"]] : [];
  const signing = (kind: string): string =>
    ["", "kubelet-client-", "kubelet-serving-"].map((signer) => `cluster-signing-${signer}${kind}-file`).join(" ");
  const signedByCa = "the kubelets' certificates must come from the cluster's CA";
  return [
    ...probedRules(10_257, sharers),
    ...(cluster.network.cni.name === "none" ? [] : [ranges("cluster-cidr", "podCIDRs", cluster)]),
    ranges("service-cluster-ip-range", "serviceCIDRs", cluster),
    ["allocate-node-cidrs", needsNodeRanges ? notOff : always, "risks", "the network plugin needs each node's range"],
    [
      "controllers",
      runsAll([...joiningControllers, ...ipam]),
      "risks",
      "it leaves out one that a new node needs; start the list with *",
    ],
    [signing("cert"), is(ca, ""), "risks", signedByCa],
    [signing("key"), is(`${pki}/ca.key`, ""), "risks", signedByCa],
    ...keyFiles({ "service-account-private-key-file": "sa.key" }),
  ];
}

function etcdRules({ name, address }: Sharers): Rule[] {
  const listens = (port: number, ...hosts: readonly (string | undefined)[]): Allows =>
    holds(...urls("https", hosts, port));
  const members = "keeladm keeps etcd's members itself";
  const gateway = `keeladm asks etcd over HTTP on port ${ports.etcdClient}`;
  return [
    ["name", is(name), "risks", `${perNode}; give the host a name`],
    ["advertise-client-urls", listens(ports.etcdClient, address), "risks", addressKeys],
    ["initial-advertise-peer-urls", listens(ports.etcdPeer, address), "risks", addressKeys],
    ["listen-peer-urls", listens(ports.etcdPeer, address, ...anyAddress), "risks", addressKeys],
    [
      "listen-client-urls",
      (values) =>
        listens(ports.etcdClient, ...anyAddress)(values) ||
        (listens(ports.etcdClient, ...loopback)(values) && listens(ports.etcdClient, address)(values)),
      "risks",
      `it is reached at port ${ports.etcdClient} of both localhost and the node's address`,
    ],
    [
      "listen-metrics-urls",
      holds(...urls("http", [...anyAddress, ...loopback, "localhost"], 2381)),
      "breaks",
      "keeladm probes http://127.0.0.1:2381; http://0.0.0.0:2381 serves that too",
    ],
    [
      "initial-cluster initial-cluster-state discovery discovery-srv discovery-endpoints discovery-token",
      never,
      "risks",
      members,
    ],
    ["force-new-cluster", notOn, "breaks", `${members}; use \`keeladm recover\``],
    ["wal-dir", never, "breaks", `keeladm restores and clears only ${kubeadmPaths.etcdData}; mount a disk there`],
    ["config-file", never, "breaks", "etcd would then ignore all its flags"],
    ["enable-grpc-gateway", notOff, "breaks", gateway],
    ["listen-client-http-urls", never, "breaks", gateway],
    [
      "peer-cert-allowed-cn peer-cert-allowed-hostname client-cert-allowed-hostname",
      never,
      "risks",
      "kubeadm's certificates differ in their names",
    ],
    ...keyFiles({
      "cert-file": "etcd/server.crt",
      "key-file": "etcd/server.key",
      "peer-cert-file": "etcd/peer.crt",
      "peer-key-file": "etcd/peer.key",
      "trusted-ca-file peer-trusted-ca-file": "etcd/ca.crt",
    }),
  ];
}

function kubeletRules(pool: Pool): Rule[] {
  const { isSingle, name, address } = sharersIn([pool]);
  const onControlPlanes = (allows: Allows): Allows => (pool.role === "control-plane" ? allows : always);
  const usualPlace = (names: string, path: string): Rule => [
    names,
    is(path),
    "breaks",
    `kubeadm and keeladm use ${path}`,
  ];
  return [
    ["port", is(ports.kubelet, 0, ""), "breaks", `keeladm opens and dials port ${ports.kubelet}`],
    ["address", is(...anyAddress, address, ""), "risks", addressKeys],
    ["enable-server enableServer", notOff, "risks", "kubectl logs, metrics and keeladm's agent dial the kubelet"],
    ["healthz-port healthzPort", is(10_248, ""), "breaks", "kubeadm and keeladm probe it on port 10248"],
    [
      "healthz-bind-address healthzBindAddress",
      is(...anyAddress, "127.0.0.1", ""),
      "breaks",
      "kubeadm and keeladm probe it on 127.0.0.1",
    ],
    ["hostname-override", is(name), "breaks", `${perNode}; give the host a name`],
    ["node-ip", isSingle ? always : is(...anyAddress), "breaks", addressKeys],
    ["register-node registerNode", notOff, "risks", "a kubelet that joins makes its own Node"],
    [
      "node-labels",
      (values) => itemsOf(values).every((label) => mayLabelItself(label.replace(/=.*/, ""))),
      "breaks",
      "a kubelet may not give itself such a label of kubernetes.io or k8s.io; use labels",
    ],
    ["root-dir", is("/var/lib/kubelet"), "breaks", "kubeadm and keeladm use /var/lib/kubelet; mount a disk there"],
    usualPlace("cert-dir", "/var/lib/kubelet/pki"),
    usualPlace("config", kubeadmPaths.kubeletConfig),
    usualPlace("kubeconfig", kubeadmPaths.kubeletKubeconfig),
    usualPlace("bootstrap-kubeconfig", `${root}/bootstrap-kubelet.conf`),
    [
      "pod-manifest-path staticPodPath",
      onControlPlanes(is(kubeadmPaths.manifests)),
      "breaks",
      `a control plane's own pods are in ${kubeadmPaths.manifests}`,
    ],
    [
      "container-runtime-endpoint containerRuntimeEndpoint",
      (values) =>
        is(
          "",
          containerdSocket.replace("unix://", ""),
        )(values.map((each) => each.replace(/^(unix:\/\/)?(\/var)?/, ""))),
      "breaks",
      `keeladm runs containerd at ${containerdSocket}`,
    ],
    [
      "client-ca-file authentication.x509.clientCAFile",
      is(ca),
      "risks",
      "the API server logs in with a certificate of the cluster's CA",
    ],
    ["apiVersion", is("kubelet.config.k8s.io/v1beta1"), "breaks", "leave it out"],
    ["kind", is("KubeletConfiguration"), "breaks", "leave it out"],
    ["rotate-certificates rotateCertificates", notOff, "weakens", "a node then drops out when its certificate expires"],
    [
      "podLogsDir",
      onControlPlanes(is("/var/log/pods", "")),
      "weakens",
      "keeladm looks in /var/log/pods for why a component failed",
    ],
    [
      "enable-debugging-handlers enableDebuggingHandlers enableSystemLogHandler",
      notOff,
      "weakens",
      "a control plane that a restore has left behind cannot then learn of that from these nodes",
    ],
  ];
}

/** With the words for whose they are. */
function componentRules(cluster: Cluster): Record<Section, readonly [whose: string, readonly Rule[]]> {
  const sharers = sharersIn(cluster.pools.filter(({ role }) => role === "control-plane"));
  return {
    etcd: ["etcd's", etcdRules(sharers)],
    apiServer: ["the API server's", apiServerRules(cluster, sharers)],
    controllerManager: ["the controller manager's", controllerManagerRules(cluster, sharers)],
    scheduler: ["the scheduler's", probedRules(10_259, sharers)],
  };
}

/** A value is never quoted, since it may be a secret. */
export function checkReliedOn(cluster: Cluster): Finding[] {
  const check = (whose: string, settings: readonly Setting[], rules: readonly Rule[]): Finding[] => {
    const byName = new Map([exits, ...rules].flatMap((rule) => rule[0].split(" ").map((name) => [name, rule])));
    return settings.flatMap(({ name, values, path }) => {
      const [, allows = always, cost, why] = byName.get(name) ?? [];
      if (allows(values)) return [];
      const warns = cost === "weakens" || (cost === "risks" && cluster.adopted !== undefined);
      const verdict = warns ? "is unwise with this value" : "cannot have this value";
      return { path, atKey: true, warns, message: `${whose} ${name} ${verdict}: ${why}` };
    });
  };
  const rules = componentRules(cluster);
  return [
    ...sections.flatMap((section) => check(rules[section][0], writtenFlags(cluster, section), rules[section][1])),
    ...cluster.pools.flatMap((pool, index) => {
      const { flags, fields } = kubeletSettingsOf(cluster, index);
      return check("the kubelet's", [...flags, ...fields], kubeletRules(pool));
    }),
  ];
}
