// The scripts for a server's operating system against the real firewalls, sysctl, sudo-rs and apt, with no cluster.

import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { sentDirectly } from "../../src/artifacts/delivery/courier.ts";
import { writeFiles } from "../../src/clients/host/files.ts";
import { script } from "../../src/clients/host/host.ts";
import { run } from "../../src/clients/host/run.ts";
import { asRoot } from "../../src/clients/ssh/sudo.ts";
import { gatherFacts } from "../../src/node/facts.ts";
import { configureOs, restoreOs } from "../../src/resources/os/configure.ts";
import { openingsFor } from "../../src/resources/os/firewall/openings.ts";
import { firewallsIn } from "../../src/resources/os/firewall/state.ts";
import { openFirewall, readFirewall, syncFirewall } from "../../src/resources/os/firewall/sync.ts";
import { kernelSettings, setKernel } from "../../src/resources/os/kernel.ts";
import { osPaths } from "../../src/resources/os/paths.ts";
import { hostProbes } from "../../src/resources/probes.ts";
import { installPackages } from "../../src/resources/software/packages.ts";
import { openChroot } from "./support/chroot.ts";

let box, host;
beforeEach(async () => {
  box = await openChroot();
  ({ host } = box);
});
afterEach(() => box.close());

describe("firewalls", () => {
  const server = { 4: "192.0.2.1", 6: "2001:db8::1" };
  const senders = { node: 2, stranger: 3, banned: 4 };
  const addressesOf = (number) => [`192.0.2.${number}`, `2001:db8::${number}`];
  const settings = {
    cni: "calico",
    podCIDRs: ["10.244.0.0/16", "fd00:244::/56"],
    controlPlane: true,
    virtualIps: ["192.0.2.100", "2001:db8::100"],
    nodes: { other: addressesOf(senders.node) },
    public: true,
  };
  const ports = [22, 2379, 5432, 6443, 10250];
  const [node, stranger] = [
    [22, 2379, 6443, 10250],
    [22, 6443],
  ];
  const opened = { node4: node, node6: node, stranger4: stranger, stranger6: stranger, banned4: [], banned6: [] };
  const ruleSet = () => box.sh("nft --stateless list ruleset 2>/dev/null");

  const plugIn = () =>
    box.sh(`ip netns add outside; ip link add eth0 up type veth peer name eth0 netns outside
      add() { echo "address add 192.0.2.$1/24 dev eth0"; echo "address add 2001:db8::$1/64 dev eth0 nodad"; }
      add 1 | ip -batch -
      { echo link set eth0 up; add 2; add 3; add 4; } | nsenter --net=/run/netns/outside ip -batch -
      { node -e 'for (const port of ${JSON.stringify(ports)}) net.createServer((s) => s.on("error", () => {})).listen(port); setImmediate(console.log)' 2>/dev/null & } | head -n 1`);

  /** The ports that take a connection, by sender and family. */
  async function reach() {
    const tries = Object.entries(senders).flatMap(([name, number]) =>
      addressesOf(number).map((from, index) => [`${name}${index ? 6 : 4}`, from, server[index ? 6 : 4]]),
    );
    const program = `
      const knock = (localAddress, host, port) => new Promise((done) => net.connect({ localAddress, host, port, timeout: 2500 })
        .on("connect", () => done([port])).on("error", () => done([])).on("timeout", () => done([])));
      Promise.all(${JSON.stringify(tries)}.map(async ([name, from, to]) =>
        [name, (await Promise.all(${JSON.stringify(ports)}.map((port) => knock(from, to, port)))).flat()]))
        .then((found) => process.stdout.write(JSON.stringify(Object.fromEntries(found)), () => process.exit()));`;
    return JSON.parse(await run(host, ["nsenter", "--net=/run/netns/outside", "node", "-e", program]));
  }

  const nft = (policy, last, more = "") => `nft -f - <<'END'
    table inet own {
      set banned { type ipv4_addr; elements = { 192.0.2.4 }; }
      ${more}
      chain in { type filter hook input priority 0; policy ${policy};
        ct state established accept; meta l4proto ipv6-icmp accept; ct state invalid drop
        ip saddr @banned drop; ip6 saddr 2001:db8::4 drop; tcp dport 22 accept
        ${last}
      }
      chain out { type filter hook output priority 0; policy drop; ct state established accept; meta l4proto ipv6-icmp accept; }
    }\nEND`;
  const iptables = (...last) => `for program in iptables ip6tables; do
      $program -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT; $program -A INPUT -p ipv6-icmp -j ACCEPT
      [[ $program == iptables ]] && banned=192.0.2.4 || banned=2001:db8::4
      $program -A INPUT -s $banned -j DROP; $program -A INPUT -p tcp --dport 22 -j ACCEPT
      ${last.map((rule) => `$program ${rule}`).join("; ")}
    done`;
  const second = `nft 'add table inet second; add chain inet second input { type filter hook input priority 10; policy drop; }
    add rule inet second input tcp dport 22 accept; add rule inet second input meta l4proto ipv6-icmp accept'`;

  test.each([
    ["nftables with a policy", nft("drop", "")],
    [
      "nftables that ends in rejections",
      nft("accept", 'meta l4proto tcp log prefix "no drop" reject with tcp reset; counter reject'),
    ],
    [
      "nftables that ends in another chain",
      nft("accept", "jump refuse", "chain refuse { limit rate 1/second log; drop; }"),
    ],
    ["nftables in two tables", `${nft("drop", "")}\n${second}`],
    ["iptables with a policy", iptables("-P INPUT DROP")],
    ["iptables that ends in a rejection", iptables('-A INPUT -m comment --comment "all -j else" -j REJECT')],
  ])("%s lets in the cluster, keeps the owner's word, and is left as it was", async (_, setUp) => {
    await plugIn();
    await box.sh(setUp);
    const before = await ruleSet();
    expect(firewallsIn(await readFirewall(host), openingsFor(settings))).toHaveLength(1);

    await openFirewall(host, settings);
    expect(await reach()).toEqual(opened);
    expect(firewallsIn(await readFirewall(host), openingsFor(settings))).toEqual([]);
    expect((await syncFirewall(host)).changed).toBe(false);

    await restoreOs(host);
    await restoreOs(host);
    expect(await ruleSet()).toBe(before);
  });

  test("ufw likewise", async () => {
    await plugIn();
    await box.sh(
      "ufw deny from 192.0.2.4; ufw deny from 2001:db8::4; ufw allow 22/tcp; ufw default reject; ufw --force enable",
    );
    const before = await ruleSet();
    await openFirewall(host, settings);
    expect(await reach()).toEqual(opened);
    await restoreOs(host);
    expect(await ruleSet()).toBe(before);
  });

  test("firewalld likewise, though the owner's rules would not outlast a reload and trust the pods' range", async () => {
    await plugIn();
    await box.stub("systemctl", "[[ $* == *firewalld ]] && { [[ $* == *--quiet* ]] || echo active; }");
    await box.sh(`firewall-offline-cmd --remove-service-from-zone=ssh; firewall-offline-cmd --zone=trusted --add-source=10.244.0.0/16
      mkdir -p /run/dbus; { dbus-daemon --system; firewalld --nofork --nopid & } &>/dev/null`);
    await expect.poll(() => box.sh("firewall-cmd --state")).toBe("running");
    await box.sh(`firewall-cmd --add-port=22/tcp; firewall-cmd --add-rich-rule='rule family="ipv4" source address="192.0.2.4" drop' \\
      --add-rich-rule='rule family="ipv6" source address="2001:db8::4" drop'`);
    const listing = () =>
      box.sh("firewall-cmd --list-all-zones; firewall-cmd --list-all-policies; find /etc/firewalld | sort");
    const before = await listing();

    await box.sh("echo '<zone><oops' >/etc/firewalld/zones/broken.xml");
    await expect(openFirewall(host, settings)).rejects.toThrow(/INVALID_ZONE.*firewalld cannot be reloaded/s);
    await box.sh("rm /etc/firewalld/zones/broken.xml");
    expect(firewallsIn(await readFirewall(host), openingsFor(settings))).toEqual(["firewalld"]);

    await openFirewall(host, { ...settings, nodes: { gone: addressesOf(senders.stranger) } });
    await box.stub("firewall-cmd", '[[ $1 != --reload ]] && exec /usr/bin/firewall-cmd "$@"');
    await openFirewall(host, settings);
    await box.sh("rm /usr/local/sbin/firewall-cmd");
    expect(await reach()).toEqual(opened);
    expect((await syncFirewall(host)).changed).toBe(false);
    expect(await ruleSet()).toMatch(/ip6 daddr fd00:244:0:80::\/57 jump filter_FWD_policy_keeladm-forward/);
    await restoreOs(host);
    expect(await listing()).toBe(before);
  });

  test("a rule that was deleted, or a verdict that was put ahead of them, is seen and repaired", async () => {
    await box.sh(iptables("-P INPUT DROP"));
    await openFirewall(host, settings);
    for (const damage of ["iptables -D KEELADM-NODES 1", "ip6tables -I INPUT 3 -j REJECT"]) {
      await box.sh(damage);
      expect(firewallsIn(await readFirewall(host), openingsFor(settings))).toEqual(["iptables"]);
      await syncFirewall(host);
      expect(firewallsIn(await readFirewall(host), openingsFor(settings))).toEqual([]);
    }
  });

  test("rules that drop only what they name are no firewall", async () => {
    await box.sh(
      `${nft("accept", "").replace("policy drop", "policy accept")}\n${iptables("-A FORWARD ! -i docker0 -o docker0 -j DROP")}`,
    );
    expect(firewallsIn(await readFirewall(host))).toEqual([]);
  });

  test("this machine's nft, which may be older than kube-proxy's, changes the rules and takes them out", async () => {
    await run(box.fromOutside, script(nft("accept", "reject")));
    const before = await ruleSet();
    await box.sh(
      "nft 'add table ip kube-proxy; add map ip kube-proxy ips { type ipv4_addr . inet_proto . inet_service : verdict; }'",
    );
    // Only the programs are this machine's: the files that keeladm reads and writes are in the chroot.
    const mixed = {
      ...host,
      start: (argv) =>
        (argv.join(" ").match(/\bnft -f/) ? box.fromOutside : host).start(argv.slice(argv[0] === "flock" ? 5 : 0)),
    };
    for (const nodes of [{}, settings.nodes]) {
      await openFirewall(mixed, { ...settings, nodes });
      expect((await syncFirewall(host)).changed).toBe(false);
    }
    expect(await ruleSet()).toContain("ip saddr 192.0.2.2 jump KEELADM-NODES");
    await restoreOs(mixed);
    expect(await ruleSet()).toBe(before);
  });
});

test("forwarding gets the values that it first had, however often it was set", async () => {
  const values = () =>
    box.sh("sysctl net.ipv4.ip_forward net.ipv6.conf.all.forwarding net.ipv4.conf.all.accept_redirects");
  await box.sh("sysctl -q net.ipv4.ip_forward=0 net.ipv4.conf.all.accept_redirects=0");
  const before = await values();
  expect((await gatherFacts(host, hostProbes)).kernelSwitchesOff).toEqual([
    "net.ipv4.ip_forward",
    "net.ipv6.conf.all.forwarding",
  ]);
  for (const podCIDRs of [["10.244.0.0/16"], ["10.244.0.0/16", "fd00::/56"]])
    await setKernel(host, kernelSettings(podCIDRs, "lo"), true);
  expect((await gatherFacts(host, hostProbes)).kernelSwitchesOff).toEqual([]);
  await restoreOs(host);
  expect(await values()).toBe(before);
});

describe("SELinux, with a file for the kernel's switch", () => {
  const state = () => box.sh("cat /sys/fs/selinux/enforce /etc/selinux/config");
  const setUp = (now, line) =>
    writeFiles(host, [
      { path: "/sys/fs/selinux/enforce", content: `${now}\n` },
      { path: "/etc/selinux/config", content: `# SELINUX=enforcing is the default\n${line}\nSELINUXTYPE=targeted\n` },
    ]);
  const permit = () => configureOs(host, {}, [{ kind: "selinux" }, { kind: "selinux" }]);

  test.each([
    [1, "SELINUX=enforcing"],
    [0, "SELINUX=Enforcing \r"],
    [1, "SELINUX=permissive"],
  ])("%i now, and %j", async (now, line) => {
    await setUp(now, line);
    const before = await state();
    expect((await gatherFacts(host, hostProbes)).selinuxEnforcing).toBe(true);
    await permit();
    expect((await state()).match(/^(\d|SELINUX=.*)$/gm)).toEqual(["0", "SELINUX=permissive"]);
    expect((await gatherFacts(host, hostProbes)).selinuxEnforcing).toBe(false);
    await restoreOs(host);
    expect(await state()).toBe(before);
  });

  test("a mode that the owner has chosen since stays", async () => {
    await setUp(0, "SELINUX=enforcing");
    await permit();
    await box.sh("sed -i s/^SELINUX=permissive/SELINUX=disabled/ /etc/selinux/config");
    await restoreOs(host);
    expect(await state()).toBe("0\n# SELINUX=enforcing is the default\nSELINUX=disabled\nSELINUXTYPE=targeted");
  });
});

test("swap is noted once, and its units and devices are asked for again, with stand-ins for the programs", async () => {
  await box.stub("systemd-detect-virt", "false");
  await box.stub("swapoff", ": >/active");
  await box.stub("swapon", '[[ $1 != --show* ]] || exec cat /active; echo "swapon $*" >>/calls; [[ $* != *gone ]]');
  await box.stub(
    "systemctl",
    `[[ $1 != list-units ]] || exec echo 'dev-a\\x2db.swap loaded active'; echo "systemctl $*" >>/calls`,
  );
  for (const active of ["-2 /gone\n100 /dev/zram0\n", "100 /dev/zram0\n-3 /my\\x20swap\n"]) {
    await box.sh("cat >/active", active);
    await configureOs(host, {}, [{ kind: "swap-off" }]);
    expect(await box.sh("cat /active")).toBe("");
  }
  await restoreOs(host);
  await restoreOs(host);
  expect((await box.sh("grep -E 'swapon| start ' /calls")).split("\n")).toEqual([
    "systemctl start -- dev-a\\x2db.swap",
    "swapon -- /gone",
    "swapon --priority 100 -- /dev/zram0",
    "swapon -- /my swap",
  ]);
});

test("of the zram devices that were swap, only zram-generator's are reset", async () => {
  await box.stub("systemctl", "[[ $1 != is-active ]]");
  await writeFiles(host, [
    { path: osPaths.oldSwap, content: "unit dev-zram0.swap\nunit dev-zram1.swap\n" },
    ...["/run/systemd/generator/dev-zram1.swap", "/sys/block/zram0/reset", "/sys/block/zram1/reset"].map((path) => ({
      path,
      content: "0\n",
    })),
  ]);
  await restoreOs(host);
  expect(await box.sh("cat /sys/block/zram{0,1}/reset")).toBe("0\n1");
});

test("Debian 13's sudo-rs, which takes the command's input along with a password, is refused unless it needs none", async () => {
  await box.sh(`useradd ops; echo ops:open-sesame | chpasswd; echo 'ops ALL=(ALL) ALL' >/etc/sudoers
    ln -s /usr/bin/sudo-rs /usr/local/bin/sudo`);
  const login = ["setsid", "--wait", "setpriv", "--reuid=ops", "--regid=ops", "--init-groups"];
  const connection = { label: "ops", userId: 1000, start: (argv) => host.start([...login, ...argv]) };
  await expect(asRoot(connection, async () => undefined)).rejects.toThrow("sudo needs a password");
  await expect(asRoot(connection, async () => "open-sesame")).rejects.toThrow("swallows what follows the password");
  await box.sh("echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers");
  await writeFiles(await asRoot(connection, async () => undefined), [{ path: "/root/sent", content: "one\ntwo\n" }]);
  expect(await box.sh("cat /root/sent; sudo --version 2>&1")).toMatch(/^one\ntwo\nsudo-rs/);
});

describe("apt", () => {
  const install = (name = "sample") =>
    installPackages(sentDirectly(host), { family: "debian", packages: [name], bundled: undefined, environment: {} });
  const status = () => box.sh("dpkg-query --show --showformat '${Status}' sample");

  beforeEach(() =>
    box.sh(`mkdir -p /srv/sample/DEBIAN && cd /srv
      printf 'Package: sample\\nVersion: 1\\nArchitecture: all\\nMaintainer: a\\nDescription: a\\n' >sample/DEBIAN/control
      dpkg-deb --build sample >/dev/null
      { cat sample/DEBIAN/control; echo "Filename: ./sample.deb"; echo "Size: $(stat -c %s sample.deb)"
        echo "SHA256: $(sha256sum sample.deb | cut -c -64)"; } >Packages
      rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:/srv ./' >/etc/apt/sources.list`),
  );

  // Another apt holds the lock, in a hook, until keeladm's has been refused once.
  test.each([
    ["its lists'", "update -o APT::Update::Post-Invoke::="],
    ["dpkg's", "install --reinstall sample -o DPkg::Pre-Invoke::="],
  ])("waits for %s lock", async (_, words) => {
    if (words.startsWith("install")) await box.sh("apt-get -qq update");
    await box.stub("hold", "touch /held; for _ in {1..600}; do [[ -e /refused ]] || /usr/bin/sleep 0.1; done");
    await box.stub("sleep", "touch /refused");
    const holding = run(host, script(`apt-get -qqy ${words}/usr/local/sbin/hold`));
    await expect.poll(() => box.sh("ls /held")).toBe("/held");
    expect(await install()).toEqual([]);
    await holding;
    expect(await box.sh("ls /refused")).toBe("/refused");
    expect(await status()).toBe("install ok installed");
  });

  test("a source that is down is reported, and stops nothing unless a package is missed", async () => {
    await box.sh(
      "echo 'deb [trusted=yes] http://127.0.0.1:1/ ./' >>/etc/apt/sources.list; echo 'Acquire::Retries 0;' >/etc/apt/apt.conf",
    );
    await expect(install("absent")).rejects.toThrow(
      /Unable to locate package absent\n.*apt-get update failed:\n.*127\.0\.0\.1:1/s,
    );
    expect(await install()).toEqual([expect.stringMatching(/^apt-get update failed:\n.*127\.0\.0\.1:1/)]);
    expect(await status()).toBe("install ok installed");
  });
});
