import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { loadImage } from "../../src/operations/image/load.ts";
import { loadCluster } from "../../src/spec/load.ts";
import { spans } from "../../src/trace.ts";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { packages } from "./support/machine.ts";
import { stockImage } from "./support/stock-image.ts";
import { pod, service, startPods } from "./support/workloads.ts";

const lab = new Lab("stock");
const { keeladm } = lab;
const nodes = ["ufw", "firewalld", "nft"];
const nodePort = 30080;
const soon = { timeout: 60_000 };
let kubectl, before;

const nftablesConf = `flush ruleset
table inet filter {
  chain input {
    type filter hook input priority filter; policy accept;
    ct state established,related accept
    iif lo accept
    tcp dport 22 accept
    counter reject with icmpx admin-prohibited
  }
  chain forward { type filter hook forward priority filter; policy drop; }
}`;

const setUp = {
  ufw: `ufw allow 22/tcp; ufw default deny routed; ufw --force enable; systemctl enable ufw
    echo net.ipv4.ip_forward=0 >/etc/sysctl.d/99-hardened.conf; sysctl -q net.ipv4.ip_forward=0 net.ipv4.conf.all.accept_redirects=0`,
  // SSH is let in only until the next reload.
  firewalld: `firewall-offline-cmd --remove-service-from-zone=ssh; systemctl start firewalld; firewall-cmd --add-service=ssh
    printf '[main]\\ndns=none\\nno-auto-default=*\\n[keyfile]\\nunmanaged-devices=interface-name:eth0\\n' >/etc/NetworkManager/conf.d/own.conf
    systemctl start NetworkManager`,
  // The policy of FORWARD is as Docker leaves it.
  nft: `echo '${nftablesConf}' >/etc/nftables.conf; systemctl enable --now nftables; iptables -P FORWARD DROP`,
};

/** The owner's rules, files and settings. The kubelet, kube-proxy and portmap leave chains of their own. */
const stateOf = (name) =>
  lab.sh(
    name,
    `set +e; { iptables -S; ip6tables -S; } | grep -v KUBE-
    nft --stateless list table inet filter 2>/dev/null
    ! systemctl is-active --quiet firewalld || { firewall-cmd --list-all; firewall-cmd --get-policies; }
    sysctl net.ipv4.ip_forward net.ipv4.conf.all.accept_redirects net.bridge.bridge-nf-call-iptables
    find /etc/{ufw,firewalld,nftables.conf,NetworkManager,sysctl.d} -type f | sort | xargs sha256sum`,
  );
const states = async () =>
  Object.fromEntries(await Promise.all(nodes.map(async (name) => [name, await stateOf(name)])));

/** Those of the ports on `to` that take a connection from `from`. */
async function openPorts(from, to, ...ports) {
  const knock = `for port in ${ports.join(" ")}; do
    { timeout 2 bash -c ": <>/dev/tcp/${lab.address(to)}/$port" 2>/dev/null && echo $port; } & done; wait`;
  return (await lab.sh(from, knock))
    .split("\n")
    .filter(Boolean)
    .map(Number)
    .sort((a, b) => a - b);
}

const serve = ["sh", "-c", "hostname >/tmp/index.html && exec httpd -f -h /tmp"];
const fetchIn = (from, to) =>
  kubectl.ok("exec", `web-${from}`, "--", "timeout", "3", "wget", "-qO-", `http://web-${to}.default.svc.cluster.local`);
const expectTraffic = (from, to) => expect.poll(() => fetchIn(from, to), soon).toBe(`web-${to}`);
const write = (workers, spec = {}) => lab.write({ controlPlanes: ["ufw"], workers, spec, control: { taints: [] } });
const reasonsOf = async () =>
  Object.fromEntries(
    (await keeladm.json("plan")).actions.flatMap(({ kind, node, reason }) =>
      kind === "configure-os" ? [[node, reason]] : [],
    ),
  );

beforeAll(async () => {
  await lab.bootFrom(await stockImage(), ...nodes, "stranger");
  await Promise.all(nodes.map((name) => lab.sh(name, setUp[name])));
  before = await states();
});

afterAll(() => lab.close());

test("the plan says what it does to each server, and the cluster comes up through its firewalls", async () => {
  write(["firewalld"]);
  expect(await reasonsOf()).toEqual({
    ufw: expect.stringMatching(/^opens ufw to the cluster's own nodes and pods, and the API and node ports to all/),
    firewalld: expect.stringMatching(/^opens firewalld to .*; tells NetworkManager to leave the pods' links alone$/),
  });
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  expect(await lab.sh("firewalld", "firewall-cmd --list-services")).toContain("ssh");
});

test("a new node is let in by the others", async () => {
  expect(await openPorts("nft", "firewalld", 22, 10250)).toEqual([22]);
  write(["firewalld", "nft"]);
  expect(await reasonsOf()).toEqual({
    ufw: `lets ${lab.address("nft")} through ufw`,
    firewalld: `lets ${lab.address("nft")} through firewalld`,
    nft: expect.stringMatching(/^opens iptables and nftables to /),
  });
  await keeladm.ok("apply");
  expect(await openPorts("nft", "firewalld", 10250)).toEqual([10250]);
  expect(await openPorts("nft", "ufw", 2379, 2380)).toEqual([2379, 2380]);
  await keeladm.ok("plan", "--check");
});

test("pods reach each other by name, across all three", async () => {
  const outward = service("web-nft");
  outward.spec = { ...outward.spec, type: "NodePort", ports: [{ port: 80, nodePort }] };
  const pods = nodes.map((name) => pod(`web-${name}`, { nodeName: name }, serve));
  await startPods(kubectl, ...pods, service("web-ufw"), service("web-firewalld"), outward);
  for (const [index, name] of nodes.entries()) await expectTraffic(name, nodes[(index + 1) % nodes.length]);
  const links = await lab.sh("firewalld", "nmcli --get-values DEVICE,STATE device | grep -E '^(cni0|veth)'");
  expect(new Set(links.split("\n").map((line) => line.split(":")[1]))).toEqual(new Set(["unmanaged"]));
});

test("the nodes pass an image on through their firewalls", async () => {
  const passed = [];
  const note = ({ name }) => name.startsWith("Takes a file from another host") && passed.push(name);
  spans.subscribe(note);
  const notes = [];
  const onProgress = ({ type, text }) => type === "note" && notes.push(text);
  await loadImage(await loadCluster(lab.file), join((await packages()).images, "busybox.tar"), { onProgress });
  spans.unsubscribe(note);
  expect([passed.length, notes]).toEqual([2, []]);
});

test("a stranger reaches the API and a node port, and neither etcd nor a kubelet nor a pod", async () => {
  const found = await Promise.all(nodes.map((name) => openPorts("stranger", name, 10250, 2379, 2380, 6443, nodePort)));
  expect(found).toEqual([[6443, nodePort], [nodePort], [nodePort]]);
  const { podIP } = (await kubectl.json("get", "pod", "web-nft")).status;
  const direct = `ip route add ${podIP} via ${lab.address("nft")}; curl -s -m 2 ${podIP} || echo "status $?"`;
  expect(await lab.sh("stranger", direct)).toBe("status 28");
});

test("the rules outlast each firewall's reload, and forwarding a hardening file", async () => {
  await Promise.all([
    lab.sh("ufw", "ufw reload; sysctl -q -p /etc/sysctl.d/99-hardened.conf"),
    lab.sh("firewalld", "firewall-cmd --reload; firewall-cmd --add-service=ssh"),
    lab.sh("nft", "systemctl reload nftables; iptables -P FORWARD DROP"),
  ]);
  await expectTraffic("nft", "ufw");
  await expectTraffic("firewalld", "nft");
  const atBoot = await lab.sh("ufw", "/usr/lib/systemd/systemd-sysctl --cat-config | grep '^net.ipv4.ip_forward'");
  expect(atBoot.split("\n").slice(-2)).toEqual(["net.ipv4.ip_forward=0", "net.ipv4.ip_forward = 1"]);
});

test("a node that boots opens its firewall again with no help", async () => {
  await lab.powerOff("nft");
  await lab.boot("nft");
  await lab.sh("nft", "iptables -P FORWARD DROP");
  await expect.poll(() => openPorts("ufw", "nft", 10250), soon).toEqual([10250]);
  expect(await openPorts("stranger", "nft", 10250)).toEqual([]);
  await expectTraffic("ufw", "nft");
  await keeladm.ok("plan", "--check");
});

test("a Node that the file does not list is let in for as long as it exists", async () => {
  await kubectl.apply({ apiVersion: "v1", kind: "Node", metadata: { name: "stranger" } });
  const status = { addresses: [{ type: "InternalIP", address: lab.address("stranger") }] };
  await kubectl.ok("patch", "node", "stranger", "--subresource=status", "-p", JSON.stringify({ status }));
  const kubelets = async () => (await Promise.all(nodes.map((name) => openPorts("stranger", name, 10250)))).flat();
  await expect.poll(kubelets, soon).toHaveLength(3);
  await kubectl.ok("delete", "node", "stranger");
  await expect.poll(kubelets, soon).toEqual([]);
});

test("a pruned node is as it was, and is shut out", async () => {
  await kubectl.ok("delete", "pod", "--all");
  write(["firewalld"]);
  await keeladm.ok("apply", "--prune", "--yes");
  expect(await stateOf("nft")).toBe(before.nft);
  await expect.poll(() => openPorts("nft", "ufw", 2379, 10250, 6443), soon).toEqual([6443]);
});

test("destroy leaves the owner's rules, files and settings as they were", async () => {
  await keeladm.ok("destroy", "--confirm", "lab");
  expect(await states()).toEqual(before);
});
