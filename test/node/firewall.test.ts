import { describe, expect, test } from "vitest";
import { iptablesChanges, parseIptables } from "../../src/resources/os/firewall/iptables.ts";
import { parseNftables } from "../../src/resources/os/firewall/nftables.ts";
import { openingsFor } from "../../src/resources/os/firewall/openings.ts";
import { contains } from "../../src/spec/cidr.ts";

const settings = {
  cni: "flannel",
  podCIDRs: ["10.244.0.0/16", "fd00::/56"],
  controlPlane: true,
  virtualIps: [],
  nodes: { other: ["192.0.2.2", "2001:db8::2"] },
  public: true,
};

describe("where the jump goes", () => {
  const jumpsFor = (...lines) =>
    parseIptables(lines.join("\n"), 4)
      .flatMap((table) => iptablesChanges(table, openingsFor(settings)))
      .filter((line) => /^-[AI] (INPUT|FORWARD)/.test(line));

  test("after a network policy's chain, which must not be passed by", () => {
    const calico = ["-N cali-FORWARD", "-A FORWARD -j cali-FORWARD", "-A cali-FORWARD -i cali+ -j DROP"];
    expect(jumpsFor("-P FORWARD DROP", ...calico)).toEqual(["-A FORWARD -j KEELADM-FORWARD"]);
    expect(jumpsFor("-P FORWARD ACCEPT", ...calico)).toEqual([]);
  });

  test("after ufw's own and the owner's rules, and before it logs a block", () => {
    const chains = ["before", "after", "after-logging", "reject"].map((name) => `-A INPUT -j ufw-${name}-input`);
    expect(jumpsFor("-P INPUT DROP", ...chains)).toEqual(["-I INPUT 2 -j KEELADM-INPUT"]);
    expect(jumpsFor("-P INPUT ACCEPT", ...chains)).toEqual([]);
  });

  test.each([
    ["-i eth0 -j DROP", true],
    ["-p tcp -m conntrack --ctstate NEW -j REJECT --reject-with tcp-reset", true],
    ["-m conntrack --ctstate INVALID -j DROP", false],
    ["-p tcp -m tcp --dport 2379 -j DROP", false],
    ["-j returns-first", false],
  ])("%s is the default verdict: %s", (rule, isDefault) => {
    const other = [
      "-N returns-first",
      "-A returns-first -m addrtype --dst-type LOCAL -j RETURN",
      "-A returns-first -j DROP",
    ];
    expect(jumpsFor("-P INPUT ACCEPT", ...other, `-A INPUT ${rule}`)).toEqual(
      isDefault ? ["-I INPUT 1 -j KEELADM-INPUT"] : [],
    );
  });

  test("nowhere in a table that another program owns", () => {
    const listing = (flags) =>
      `table inet x { # handle 1\n${flags}\tchain in { # handle 1\n\t\ttype filter hook input priority filter; policy drop;\n\t}\n}`;
    expect(parseNftables(listing(""))).toHaveLength(1);
    expect(parseNftables(listing("\tflags owner,persist\n"))).toEqual([]);
  });
});

describe("who gets in", () => {
  function accepts(openings, list, packet) {
    return openings[list].some(({ from, protocol, ports, asNode }) => {
      const [first, last = first] = (ports ?? "0-65535").split("-").map(Number);
      const isFrom = !from || (from.includes("/") ? contains(from, packet.from) : from === packet.from);
      const fits =
        isFrom && (protocol ?? packet.protocol) === packet.protocol && packet.port >= first && packet.port <= last;
      return fits && (!asNode || accepts(openings, "nodes", packet));
    });
  }

  const ports = [22, 2379, 2380, 4789, 6443, 7946, 8472, 10250, 10257, 30000];
  const reachedFrom = (from, changed = {}, peers = []) => {
    const openings = openingsFor({ ...settings, ...changed }, peers);
    return ports.filter((port) =>
      ["tcp", "udp"].some((protocol) => accepts(openings, "input", { from, protocol, port })),
    );
  };

  test.each(["bridge", "flannel", "calico", "cilium", "none"])("a stranger, with %s", (cni) => {
    for (const from of ["192.0.2.9", "2001:db8::9"]) {
      expect(reachedFrom(from, { cni, virtualIps: ["2001:db8::100"] })).toEqual([6443, 30000]);
      expect(reachedFrom(from, { cni, controlPlane: false })).toEqual([30000]);
      expect(reachedFrom(from, { cni, public: false })).toEqual([]);
    }
  });

  test("a node, listed or not, and a pod", () => {
    expect(reachedFrom("2001:db8::2", { public: false })).toEqual([2379, 2380, 6443, 8472, 10250]);
    expect(reachedFrom("192.0.2.9", { cni: "calico", controlPlane: false }, ["192.0.2.9"])).toEqual([
      4789, 10250, 30000,
    ]);
    expect(reachedFrom("192.0.2.2", { cni: "none" })).toEqual(ports);
    expect(reachedFrom("10.244.3.3")).toEqual(ports);
  });

  test("MetalLB's speakers, from nodes alone", () => {
    expect(reachedFrom("192.0.2.2", { metallb: true })).toContain(7946);
    expect(reachedFrom("192.0.2.9", { metallb: true })).not.toContain(7946);
  });

  test("what a Node gives as its address is used only if it is one", () => {
    expect(openingsFor(settings, ["0.0.0.0/0", "fe80::1%eth0", "1.1.1.1 -j ACCEPT"])).toEqual(openingsFor(settings));
  });
});
