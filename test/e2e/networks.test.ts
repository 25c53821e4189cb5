import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { fetchAcrossNodes, pod, readyNodes, service, startPods } from "./support/workloads.ts";

const internalAddresses = async (kubectl, name) =>
  (await kubectl.json("get", "node", name)).status.addresses
    .filter(({ type }) => type === "InternalIP")
    .map(({ address }) => address);

describe("dual stack on a second NIC, with the default route on the first", () => {
  const lab = new Lab("dual");
  let kubectl;

  function write(nodeInterface) {
    lab.write({
      controlPlanes: ["cp"],
      workers: ["w"],
      control: { nodeInterface, schedulable: true },
      worker: { hosts: [{ address: lab.address("w"), privateAddress: "198.51.100.22" }] },
      spec: { network: { podCIDRs: ["10.244.0.0/16", "fd00:10:244::/56"] } },
    });
  }

  beforeAll(async () => {
    await lab.boot("cp", "w");
    await lab.addSegment("cp", "w");
    await lab.sh("cp", "ip address add 198.51.100.21/24 dev eth1; ip address add 2001:db8:f::21/64 dev eth1 nodad");
    await lab.sh("w", "ip address add 198.51.100.22/24 dev eth1");
  });

  afterAll(() => lab.close());

  test("a link or a family that a host lacks is named", async () => {
    write("eth7");
    const { stderr } = await lab.keeladm.attempt("plan");
    expect(stderr).toMatch(/cp .*no IPv4 address on eth7/);
    expect(stderr).toMatch(/w .*no IPv6 address on eth1/);
  });

  test("nodes and etcd use the second NIC", async () => {
    await lab.sh("w", "ip address add 2001:db8:f::22/64 dev eth1 nodad");
    write("eth1");
    await lab.keeladm.ok("apply");
    kubectl = await kubectlFor(lab.keeladm);
    expect(await internalAddresses(kubectl, "cp")).toEqual(["198.51.100.21", "2001:db8:f::21"]);
    expect(await internalAddresses(kubectl, "w")).toEqual(["198.51.100.22", "2001:db8:f::22"]);
    expect((await lab.keeladm.json("status")).etcd.members).toMatchObject([
      { address: "198.51.100.21", healthy: true },
    ]);
    expect(await lab.keeladm.json("plan")).toMatchObject({ actions: [] });
  });

  test("a pod reaches a Service on the other node in each family", async () => {
    const both = service("server");
    both.spec.ipFamilyPolicy = "RequireDualStack";
    const serve = ["sh", "-c", "echo hello >/tmp/index.html && exec httpd -f -h /tmp"];
    await startPods(kubectl, pod("client", { nodeName: "cp" }), pod("server", { nodeName: "w" }, serve), both);
    const [ipv4, ipv6] = (await kubectl.json("get", "service", "server")).spec.clusterIPs;
    for (const address of [ipv4, `[${ipv6}]`])
      await expect
        .poll(() => kubectl.ok("exec", "client", "--", "timeout", "5", "wget", "-qO-", `http://${address}`))
        .toBe("hello");
  });
});

describe("IPv6 only", () => {
  const lab = new Lab("ipv6");
  let keeladm;
  const write = (workers) =>
    lab.write({
      controlPlanes: ["cp"],
      workers,
      spec: {
        network: { podCIDRs: ["fd00:10:244::/56"] },
        api: { loadBalancer: { keepalived: { addresses: [lab.onSegment(100)] } } },
      },
    });

  beforeAll(async () => {
    await lab.boot("cp", "w");
    keeladm = await lab.moveToIpv6("cp", "w");
  });

  afterAll(() => lab.close());

  test("a cluster is made and grown, and serves on its virtual IP", async () => {
    write([]);
    await keeladm.ok("apply");
    write(["w"]);
    await keeladm.ok("apply");
    expect((await keeladm.ok("kubeconfig")).stdout).toContain(`https://[${lab.onSegment(100)}]:6443`);
    const kubectl = await kubectlFor(keeladm);
    await expect.poll(() => readyNodes(kubectl)).toEqual(["cp", "w"]);
    expect(await internalAddresses(kubectl, "w")).toEqual([lab.address("w")]);
    expect(await fetchAcrossNodes(kubectl, "cp", "w")).toMatchObject({
      page: "hello",
      clientAddress: expect.stringMatching(/^fd00:/),
    });
    expect(await keeladm.json("status")).toMatchObject({ healthy: true });
    expect((await keeladm.json("backup", "--out", `${lab.folder}/backup`)).bytes).toBeGreaterThan(100_000);
  });
});
