import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { render, userData } from "../../src/index.ts";
import { newPoolKey, seal, unseal } from "../../src/resources/self-join/pool-document.ts";
import { selfJoined } from "../../src/resources/self-join/resource.ts";
import { selfJoinUserData } from "../../src/resources/self-join/user-data.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { plan, runningCluster } from "../model/runs.ts";
import { clusterOf, names } from "../model/world.ts";
import { errorsIn, smallest } from "../spec/files.ts";

const withPool = (pool) =>
  `${smallest}  - ${JSON.stringify({ name: "burst", role: "worker", selfJoin: {}, ...pool })}\n`;

describe("a selfJoin pool", () => {
  test.each([
    [{ role: "control-plane" }, "only workers can join by themselves"],
    [{ labels: { "node-role.kubernetes.io/worker": "" } }, "may not give itself node-role.kubernetes.io/worker"],
    [{ labels: { "node-restriction.kubernetes.io/secure": "yes" } }, "may not give itself"],
    [{ hosts: ["192.0.2.21"] }, "selfJoin"],
  ])("with %j is refused", (pool, message) => {
    expect(errorsIn(withPool(pool)).join()).toContain(message);
  });

  test("may have the labels that are left to kubelets", () => {
    const labels = { "node.kubernetes.io/pool": "a", "topology.kubernetes.io/zone": "b", "notkubernetes.io/x": "c" };
    expect(errorsIn(withPool({ labels }))).toEqual([]);
  });

  test("is left out of a rendering, with a warning", () => {
    expect(render(parseCluster(withPool({})))).toMatchObject({
      nodes: { length: 1 },
      warnings: [expect.stringContaining("the pool burst is left out")],
    });
  });

  test("is the only kind that has user data", async () => {
    await expect(userData(parseCluster(withPool({})), "control")).rejects.toThrow(
      'no selfJoin pool "control"; it has burst',
    );
  });
});

test("user data keeps the token in one file that only root reads, and a URL as text", () => {
  const [token, url] = ["abcdef.0123456789abcdef", "https://m.invalid/$(id) #'a\"/node.tar.gz"];
  const runtimes = [{ architecture: "amd64", url, sha256: "0".repeat(64) }];
  const settings = {
    pool: "burst",
    token,
    expires: "soon",
    ca: "ca",
    controlPlanes: ["2001:db8::1"],
    agentSha256: "1".repeat(64),
    runtimes,
    proxy: {},
  };
  const { write_files: files } = parse(selfJoinUserData(settings));
  const holding = (text) => files.filter(({ content }) => content.includes(text));
  expect(holding(token)).toEqual([
    { path: "/var/lib/keeladm/credentials/bootstrap-token", permissions: "0600", content: token },
  ]);
  expect(holding(url)).toMatchObject([
    { path: "/var/lib/keeladm/self-join.env", content: expect.stringContaining("=https://[2001:db8::1]:6443\n") },
  ]);
});

test("a pool's document opens with its own key alone", () => {
  const key = newPoolKey();
  const sealed = seal("a sécret", key);
  expect(unseal(sealed, key)).toBe("a sécret");
  expect(() => unseal(sealed, newPoolKey())).toThrow("authenticate");
});

describe("an upgrade of self-joined nodes", () => {
  async function turnsFor(nodes) {
    const world = await runningCluster(1, 0);
    const pools = [...clusterOf(world.file).pools, parseCluster(withPool({})).pools[1]];
    const seen = world.observe();
    const joined = Object.entries(nodes).map(([name, { notReady, failure }]) => ({
      ...seen.api.nodes[0],
      name,
      notReady,
      controlPlane: false,
      labels: { "keeladm/pool": "burst" },
      annotations: { "keeladm/agent": JSON.stringify({ applied: "old", failure }) },
    }));
    const state = { ...seen, cluster: { ...seen.cluster, pools }, api: { ...seen.api, nodes: joined } };
    const { stages } = plan(world, {
      state,
      workflow: { resources: [selfJoined({ contents: new Map(), poolAgent: "" })] },
    });
    return stages.map((stage) => stage.flatMap(({ node }) => node ?? []).join()).filter(Boolean);
  }

  test("is not hurried or held up by the Nodes of machines that are gone", async () => {
    const gone = Object.fromEntries(names("gone", 16).map((name) => [name, { notReady: "silent" }]));
    expect(await turnsFor({ a: {}, b: {}, c: {}, ...gone })).toEqual(["a", "b", "c"]);
  });

  test("starts with the node that the last one broke", async () => {
    expect(await turnsFor({ a: {}, broken: { notReady: "no runtime", failure: "containerd failed" } })).toEqual([
      "broken",
      "a",
    ]);
  });
});
