import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseCluster, render } from "../../src/index.ts";
import { checkForKeeladm } from "../../src/kubeadm/checks/settings.ts";
import { ClusterFileError } from "../../src/spec/file-error.ts";
import { refuse } from "../../src/spec/reading/source.ts";
import { complete, smallest } from "../spec/files.ts";

/** `kubernetes` adds to that key, `pool` to the control planes', and each of `more` is a key of `spec`. */
const fileWith = ({ kubernetes = "", pool = "", version = "1.34.3", hosts = "192.0.2.11" }, ...more) =>
  smallest.replace("1.34.3}", `${version}, ${kubernetes}}`).replace("192.0.2.11", hosts) +
  [`  ${pool}`, ...more].map((line) => `  ${line}\n`).join("");
const patch = (text) => `kubeadm: {clusterConfiguration: ${text}}`;
const adopted = `adopted: {caCertHash: "sha256:${"ab".repeat(32)}"}`;

/** Each with the text that its line and column point at. */
function verdictsOn(text) {
  const cluster = parseCluster(text);
  const show =
    (kind) =>
    ({ line, column, message }) => ({ kind, message, at: text.split("\n")[line - 1].slice(column - 1) });
  try {
    return refuse(cluster, checkForKeeladm(cluster)).map(show("warning"));
  } catch (error) {
    if (!(error instanceof ClusterFileError)) throw error;
    return error.problems.map(show("error"));
  }
}
const one = (kind, at, words) => [
  { kind, at: expect.toSatisfy((rest) => rest.startsWith(at), at), message: expect.stringContaining(words) },
];

test("ordinary files pass", () => {
  const [, manual] = /```yaml\n([^]*?)```/.exec(readFileSync("docs/cluster-file.md", "utf8"));
  expect([smallest, complete, manual].flatMap(verdictsOn)).toEqual([]);
});

describe("a patch that undoes a key", () => {
  const volume = "{name: a, hostPath: /a, mountPath: /a}";
  test.each([
    ["", "{kubernetesVersion: v1.33.0}", "kubernetesVersion", "undoes spec.kubernetes.version"],
    ["", "{networking: {podSubnet: 10.9.0.0/16}}", "podSubnet", "undoes spec.network.podCIDRs"],
    ["", "{networking: {serviceSubnet: null}}", "serviceSubnet", "undoes spec.network.serviceCIDRs"],
    ["kubeProxy: {enabled: true}", "{proxy: {disabled: true}}", "disabled", "undoes spec.kubernetes.kubeProxy.enabled"],
    ["encryptSecrets: true", "{apiServer: {extraArgs: null}}", "extraArgs", "undoes spec.kubernetes.encryptSecrets"],
    ["encryptSecrets: true", "{apiServer: null}", "apiServer", "undoes spec.kubernetes.encryptSecrets"],
    [
      "encryptSecrets: true",
      "{apiServer: {extraArgs: [{name: encryption-provider-config, value: null}]}}",
      "{name",
      "undoes",
    ],
    [
      "etcd: {extraArgs: {a: b}}",
      "{etcd: {local: {extraArgs: [{name: a, value: c}]}}}",
      "{name",
      "undoes spec.kubernetes.etcd.extraArgs.a",
    ],
    ["cloudProvider: external", "{controllerManager: {extraArgs: null}}", "extraArgs", "cloud-provider"],
    [
      `scheduler: {extraVolumes: [${volume}]}`,
      "{scheduler: {extraVolumes: null}}",
      "extraVolumes",
      "scheduler.extraVolumes[0]",
    ],
    [
      `scheduler: {extraVolumes: [${volume}]}`,
      `{scheduler: {extraVolumes: [${volume.replace("/a", "/b")}]}}`,
      "{name",
      "undoes",
    ],
  ])("{%s} beside %s", (kubernetes, text, at, words) => {
    expect(verdictsOn(fileWith({ kubernetes }, patch(text)))).toEqual(one("error", at, words));
  });

  test.each([
    [
      "api: {extraSANs: [a.example, b.example]}",
      patch("{apiServer: {certSANs: [A.example]}}"),
      "certSANs",
      "leaves out b.example,",
    ],
    [
      "artifacts: {imageRepository: a.example/k}",
      patch("{imageRepository: b.example/k}"),
      "imageRepository: b",
      "undoes",
    ],
  ])("%s beside %s", (key, text, at, words) => {
    expect(verdictsOn(fileWith({}, key, text))).toEqual(one("error", at, words));
  });

  test("kube-proxy's mode is the patch's to set only where the file leaves it out", () => {
    const ipvs = "kubeadm: {kubeProxyConfiguration: {mode: ipvs}}";
    expect(verdictsOn(fileWith({}, ipvs, "network: {enforcePolicies: false}"))).toEqual([]);
    expect(verdictsOn(fileWith({}, ipvs))).toEqual(one("error", "ipvs}", "cannot enforce NetworkPolicy"));
    expect(verdictsOn(fileWith({ kubernetes: "kubeProxy: {mode: nftables}" }, ipvs))).toEqual(
      one("error", "mode: ipvs", "undoes"),
    );
  });

  test("one that repeats the file, or changes only keeladm's choices, is none", () => {
    const flags = `[{name: a, value: b}, {name: a, value: c}, {name: shutdown-delay-duration, value: 0s},
      {name: encryption-provider-config, value: /etc/kubernetes/pki/keeladm-encryption.yaml}]`;
    const text = patch(`{kubernetesVersion: v1.34.3, clusterName: other, apiServer: {extraArgs: ${flags}}}`);
    expect(verdictsOn(fileWith({ kubernetes: "encryptSecrets: true, apiServer: {extraArgs: {a: c}}" }, text))).toEqual(
      [],
    );
  });
});

describe("a key beside its own flag", () => {
  const file = "/etc/kubernetes/pki/own";
  test.each([
    ["encryptSecrets", "true", "encryption-provider-config"],
    ["audit", "{}", "audit-policy-file"],
    ["verifyKubelets", "true", "kubelet-certificate-authority"],
    ["oidc", "{issuer: 'https://id.example', clientID: k}", "authentication-config"],
    ["podSecurity", "{enforce: baseline}", "admission-control-config-file"],
  ])("%s: %s and %s", (key, value, flag) => {
    const [own, words] = [
      `apiServer: {extraArgs: {${flag}: ${file}}}`,
      `${key} and the API server's flag ${flag} cannot both`,
    ];
    const patched = patch(`{apiServer: {extraArgs: [{name: ${flag}, value: ${file}}]}}`);
    expect(verdictsOn(fileWith({ kubernetes: `${key}: ${value}, ${own}` }))).toEqual(one("error", flag, words));
    expect(verdictsOn(fileWith({ kubernetes: `${key}: ${value}` }, patched))).toEqual(one("error", "{name", words));
    expect(verdictsOn(fileWith({ kubernetes: own }))).toEqual([]);
  });

  test.each([
    ["configuration", "tlsCertFile: /a"],
    ["configuration", "serverTLSBootstrap: false"],
    ["extraArgs", "tls-cert-file: /a"],
    ["extraArgs", "rotate-server-certificates: false"],
  ])("verifyKubelets and the kubelet's %s {%s}", (key, setting) => {
    const kubelet = `kubelet: {${key}: {${setting}}}`;
    expect(verdictsOn(fileWith({ kubernetes: "verifyKubelets: true" }, kubelet))).toEqual(
      one("error", setting, "verifyKubelets and"),
    );
    expect(verdictsOn(fileWith({}, kubelet))).toEqual([]);
  });
});

describe("what keeladm relies on", () => {
  const withFlag = (component, flag, ...more) =>
    fileWith(
      {
        hosts: "192.0.2.11-192.0.2.13",
        ...(component === "kubelet"
          ? { pool: `kubelet: {extraArgs: {${flag}}}` }
          : { kubernetes: `${component}: {extraArgs: {${flag}}}` }),
      },
      ...more,
    );
  const pki = "/etc/kubernetes/pki";

  test.each([
    ["apiServer", "advertise-address", "192.0.2.11", undefined, "privateAddress"],
    ["apiServer", "bind-address", "127.0.0.1", "'::'", "localhost"],
    ["apiServer", "secure-port", "443", "6443", "api.endpoint"],
    ["apiServer", "tls-cert-file", `${pki}/own.crt`, `${pki}/apiserver.crt`, "api.extraSANs"],
    ["apiServer", "client-ca-file", `${pki}/own.crt`, `${pki}/ca.crt`, "the cluster's CA"],
    ["apiServer", "anonymous-auth", "False", "true", "/readyz"],
    ["apiServer", "authorization-mode", "'RBAC,Webhook'", "[Node, 'RBAC,Webhook']", "Node and RBAC"],
    ["apiServer", "etcd-servers", "'https://192.0.2.9:2379'", "'https://127.0.0.1:2379'", "beside it"],
    ["apiServer", "service-account-key-file", `${pki}/own.pub`, `[${pki}/sa.pub, ${pki}/own.pub]`, "sa.pub"],
    ["apiServer", "service-cluster-ip-range", "10.9.0.0/16", "10.96.0.0/16", "network.serviceCIDRs"],
    ["apiServer", "runtime-config", "api/all=false", "api/beta=false", "turns off an API"],
    ["controllerManager", "secure-port", "0", "10257", "10257"],
    ["controllerManager", "cluster-cidr", "10.9.0.0/16", "10.244.0.0/16", "network.podCIDRs"],
    ["controllerManager", "controllers", "'*,-csrsigning'", "'*,-ttl'", "a new node needs"],
    ["controllerManager", "allocate-node-cidrs", "false", "true", "range"],
    ["scheduler", "bind-address", "192.0.2.11", "0.0.0.0", "localhost"],
    ["scheduler", "leader-elect", "false", "true", "every control plane"],
    ["scheduler", "authorization-always-allow-paths", "/metrics", "'/healthz,/metrics'", "/healthz"],
    ["etcd", "listen-metrics-urls", "'http://0.0.0.0:9379'", "'http://0.0.0.0:2381'", "2381"],
    ["etcd", "listen-client-urls", "'https://127.0.0.1:2379'", "'https://0.0.0.0:2379'", "the node's address"],
    ["etcd", "name", "one", undefined, "give the host a name"],
    ["etcd", "wal-dir", "/wal", undefined, "mount a disk"],
    ["etcd", "force-new-cluster", "true", "false", "keeladm recover"],
    ["kubelet", "hostname-override", "one", undefined, "give the host a name"],
    ["kubelet", "node-ip", "192.0.2.11", "'::'", "privateAddress"],
    ["kubelet", "root-dir", "/data/kubelet", "/var/lib/kubelet/", "mount a disk"],
    ["kubelet", "node-labels", "node-role.kubernetes.io/db=", "topology.kubernetes.io/zone=a", "use labels"],
    [
      "kubelet",
      "container-runtime-endpoint",
      "'unix:///run/crio/crio.sock'",
      "'unix:///var/run/containerd/containerd.sock'",
      "containerd",
    ],
  ])("%s's %s cannot be %s, and can be %s", (component, name, bad, good, words) => {
    expect(verdictsOn(withFlag(component, `${name}: ${bad}`))).toEqual(one("error", name, words));
    expect(verdictsOn(withFlag(component, good ? `${name}: ${good}` : ""))).toEqual([]);
  });

  test.each(["healthzPort: 0", "port: 1", "staticPodPath: null", "registerNode: false", "clientCAFile: /a"])(
    "nor can a kubelet's configuration have %s",
    (field) => {
      const fields = field.startsWith("client") ? `authentication: {x509: {${field}}}` : field;
      expect(verdictsOn(fileWith({ pool: `kubelet: {configuration: {${fields}}}` }))).toEqual(
        one("error", field, "cannot have this value"),
      );
    },
  );

  test("a patch is held to the same", () => {
    const text = fileWith(
      {},
      patch('{scheduler: {extraArgs: [{name: v, value: "1"}, {name: secure-port, value: "1"}]}}'),
    );
    expect(verdictsOn(text)).toEqual(one("error", "{name: secure-port", "10259"));
  });

  test("a lone node may be told what is true of it", () => {
    const kubernetes =
      "apiServer: {extraArgs: {advertise-address: 192.0.2.11}}, scheduler: {extraArgs: {leader-elect: false}}";
    expect(verdictsOn(fileWith({ kubernetes, pool: "kubelet: {extraArgs: {node-ip: 192.0.2.11}}" }))).toEqual([]);
  });

  test("an adopted cluster is only warned of what it runs with, unless keeladm cannot reach it", () => {
    expect(verdictsOn(withFlag("apiServer", `client-ca-file: ${pki}/all.crt`, adopted))).toEqual(
      one("warning", "client-ca", "CA"),
    );
    expect(verdictsOn(withFlag("apiServer", "secure-port: 443", adopted))).toEqual(one("error", "secure-port", "6443"));
  });

  test.each([
    ["enable-admission-plugins: AlwaysPullImages", "enable", "NodeRestriction"],
    ["service-account-issuer: ['https://z', 'https://a']", "['https://z'", "new tokens will name https://a"],
  ])("%s is a warning", (flag, at, words) => {
    expect(verdictsOn(withFlag("apiServer", flag))).toEqual(one("warning", at, words));
  });
});

describe("a flag that names a file", () => {
  const volume = (more = "") => `{name: a, hostPath: /etc/own, mountPath: /own${more}}`;
  const verdicts = (component, flags, volumes, more = "") =>
    verdictsOn(
      fileWith({
        kubernetes: `${component}: {extraArgs: {${flags}}${volumes ? `, extraVolumes: [${volumes}]` : ""}}, ${more}`,
      }),
    );

  test.each([
    [
      "apiServer",
      "audit-policy-file: /etc/audit.yaml",
      "",
      "/etc/audit",
      "add a volume for it to kubernetes.apiServer.extraVolumes",
    ],
    ["apiServer", "audit-policy-file: ./audit.yaml", "", "./audit", "none of the pod's volumes"],
    ["apiServer", "token-auth-file: /etc/own/t", volume(), "/etc/own/t", "the volume a has it at /own/t"],
    ["apiServer", "token-auth-file: /owner/t", volume(), "/owner", "none of the pod's volumes"],
    ["apiServer", "tls-sni-cert-key: '/own/c,/k:a.example'", volume(), "'/own/c", '"/k" is in none'],
    ["apiServer", "audit-log-path: /var/log/audit.log", "", "/var/log", "a writable volume"],
    ["apiServer", "audit-log-path: /own/log", volume(", readOnly: true"), "/own/log", "read-only volume a"],
    ["controllerManager", "cloud-config: /etc/kubernetes/cloud.conf", "", "/etc/kub", "controllerManager.extraVolumes"],
    ["scheduler", "config: /etc/kubernetes/pki/s.yaml", "", "/etc/kub", "scheduler.extraVolumes"],
    ["etcd", "client-crl-file: /etc/crl", "", "/etc/crl", "etcd sees only"],
    ["apiServer", "", "{name: keeladm-a, hostPath: /a, mountPath: /a}", "keeladm-a", "keeladm's own"],
    ["apiServer", "", "{name: k8s-certs, hostPath: /a, mountPath: /a}", "k8s-certs", "would replace kubeadm's volume"],
    ["apiServer", "", "{name: a, hostPath: /a, mountPath: /etc/ssl/certs}", "/etc/ssl", "already"],
    ["apiServer", "", "{name: a, hostPath: /a, mountPath: /etc/kubernetes/keeladm}", "/etc/kub", "its own files"],
    ["scheduler", "", `${volume()}, {name: b, hostPath: /b, mountPath: /own}`, "{name: b", "has the mountPath of"],
  ])("%s {%s} with the volumes [%s] is refused", (component, flags, volumes, at, words) => {
    expect(verdicts(component, flags, volumes)).toEqual(one("error", at, words));
  });

  test.each([
    ["apiServer", "audit-policy-file: /own/p, audit-log-path: /own/log", volume()],
    ["apiServer", "audit-policy-file: /p", "{name: p, hostPath: /etc/p, mountPath: /p, pathType: File}"],
    ["apiServer", "oidc-ca-file: /etc/ssl/certs/a.pem, token-auth-file: /etc/kubernetes/pki/t, etcd-prefix: /a", ""],
    ["apiServer", "audit-log-path: '-', audit-log-maxage: 9", ""],
    ["apiServer", "audit-log-path: /var/log/kubernetes/audit/own.log", ""],
    ["etcd", "log-outputs: 'stderr,/var/lib/etcd/log'", ""],
  ])("%s {%s} with the volumes [%s] passes", (component, flags, volumes) => {
    expect(verdicts(component, flags, volumes)).toEqual([]);
  });

  test("keeladm's folder for the audit log is there only with its audit", () => {
    const found = verdicts("apiServer", "audit-log-path: /var/log/kubernetes/audit/a", "", "audit: false");
    expect(found).toEqual(one("error", "/var/log", "a writable volume"));
  });
});

describe("upstream's objects", () => {
  const kubelet = (fields) => `kubelet: {configuration: {${fields}}}`;
  test.each([
    [
      kubelet("serverTlsBootstrap: true"),
      "serverTls",
      'in spec.kubelet.configuration; did you mean "serverTLSBootstrap"?',
    ],
    [kubelet("memorySwap: {swapBehaviour: LimitedSwap}"), "swapBehaviour", 'did you mean "swapBehavior"?'],
    [kubelet("nothingLikeAnyOfThem: 1"), "nothing", "no known one is like it"],
    [kubelet("constructor: 1"), "constructor", "unknown key"],
    [kubelet('maxPods: "200"'), '"200"', "maxPods must be a whole number, with no quotes"],
    [kubelet("failSwapOn: no"), "no", "true or false"],
    [kubelet("systemReserved: {cpu: 1}"), "1", "systemReserved.cpu must be text; put it in quotes"],
    [kubelet("imageMaximumGCAge: 7d"), "7d", "a duration in h, m, s or ms"],
    [kubelet("clusterDNS: 10.96.0.10"), "10.96", "must be a list"],
    [kubelet("cpuManagerPolicy: Static"), "Static", 'did you mean "static"?'],
    [kubelet("tlsCurvePreferences: [23]"), "tlsCurve", "needs Kubernetes 1.36 or later"],
    [patch("{apiserver: {}}"), "apiserver", 'did you mean "apiServer"?'],
    [patch("{apiServer: {extraArgs: {v: '2'}}}"), "{v:", "must be a list of {name: …, value: …}"],
    [patch("{apiServer: {extraArgs: [{name: v, value: 2}]}}"), "2", "must be text"],
    [patch("{apiServer: {extraArgs: [null]}}"), "null", "must be a mapping"],
    [patch("{certificatesDir: /pki}"), "certificatesDir", "keeladm cannot manage"],
    ["kubeadm: {kubeProxyConfiguration: {ipvs: {strictArp: true}}}", "strictArp", 'did you mean "strictARP"?'],
  ])("%s", (key, at, words) => {
    expect(verdictsOn(fileWith({}, key))).toEqual(one("error", at, words));
  });

  test("an unknown field does not block a version that is newer than keeladm knows, though a wrong type does", () => {
    expect(verdictsOn(fileWith({ version: "1.99.0" }, kubelet("fresh: 1")))).toEqual(
      one("warning", "fresh", "unknown key"),
    );
    expect(verdictsOn(fileWith({ version: "1.99.0" }, kubelet("maxPods: x")))).toEqual(
      one("error", "x", "whole number"),
    );
  });

  test("what all pools share is reported once, and a pool's own at its place", () => {
    const pools = "- {name: w, role: worker, hosts: [a], kubelet: {configuration: {maxPods: own}}}";
    const found = verdictsOn(fileWith({}, pools, "- {name: x, role: worker, hosts: [b]}", kubelet("maxPods: shared")));
    expect(found).toEqual([...one("error", "own", "pools[1]"), ...one("error", "shared", "spec.kubelet")]);
  });

  test("any patch is accepted or refused, and none is a crash", () => {
    const key = fc.constantFrom(
      ..."apiServer controllerManager etcd local extraArgs extraVolumes name value certSANs hostPath mountPath controlPlaneEndpoint kubernetesVersion networking imageTag".split(
        " ",
      ),
    );
    const { tree } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 4 },
        fc.constantFrom(null, 1, "", "/a", "config", true),
        tie("tree"),
        fc.array(tie("value"), { maxLength: 2 }),
      ),
      tree: fc.dictionary(key, tie("value"), { maxKeys: 2 }),
    }));
    fc.assert(
      fc.property(tree, (given) => {
        for (const { at } of verdictsOn(fileWith({}, patch(JSON.stringify(given)))))
          expect(at).not.toMatch(/^apiVersion/);
      }),
      { seed: 1, numRuns: 1500 },
    );
  });
});

test.each([
  ["1.31.9", "", "1.31.9", "installs Kubernetes 1.32 and later"],
  ["1.34.3", "etcd: {extraArgs: {data-dir: /d}}", "data-dir", "cannot manage"],
  ["1.34.3", "apiServer: {extraArgs: {cloud-provider: x}}", "cloud-provider", "from Kubernetes 1.33"],
])("what %s {%s} does not support has its place", (version, kubernetes, at, words) => {
  expect(verdictsOn(fileWith({ version, kubernetes }))).toEqual(one("error", at, words));
});

test.each([
  ["worker", "kube-apiserver", "error", "only a control plane"],
  ["control-plane", "kube-proxy", "error", "a DaemonSet"],
  ["control-plane", "apiserver", "warning", "the component is kube-apiserver"],
])("a %s's file cannot restart %s", (role, name, kind, words) => {
  const pool = `- {name: w, role: ${role}, hosts: [a, b], files: [{path: /a, content: a, restart: [${name}]}]}`;
  expect(verdictsOn(fileWith({}, pool))).toEqual(one(kind, name, words));
});

test("render refuses what plain kubeadm would fail on, and not what only keeladm needs", () => {
  const rendered = (version, flags) =>
    render(parseCluster(fileWith({ version, kubernetes: `apiServer: {extraArgs: {${flags}}}` })));
  expect(() => rendered("1.34.3", "audit-policy-file: /a")).toThrow(
    /^cluster\.yaml:5:\d+: .*none of the pod's volumes/,
  );
  expect(() => rendered("1.30.3", "a: [b, c]")).toThrow("only from 1.31 on");
  expect(rendered("1.34.3", "anonymous-auth: false").nodes[0].files["kubeadm.yaml"]).toContain("anonymous-auth");
});

test("render names a key that it leaves out", () => {
  const { warnings } = render(parseCluster(fileWith({ kubernetes: "podSecurity: {enforce: baseline}, cis: false" })));
  expect(warnings).toEqual(["kubernetes.podSecurity is left out: set its flags under extraArgs"]);
});

test("a program's own copy of a cluster is refused too, with no position", () => {
  const copy = { ...parseCluster(fileWith({ pool: "kubelet: {configuration: {maxPod: 1}}" })) };
  expect(() => refuse(copy, checkForKeeladm(copy))).toThrow(/^unknown key "maxPod" in spec\.pools\[0\]/);
});
