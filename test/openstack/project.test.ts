import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { cloudAddonTests } from "./cloud-addons.ts";
import { emptyProjectTests, octavia } from "./empty-project.ts";
import { startFakeCloud } from "./fake/cloud.ts";
import { applyAll, runningCloud } from "./modelled.ts";
import { replacementTests } from "./replacement.ts";
import { cloudUser, emptyProject, leavesProjectAsItWas } from "./user.ts";

let fake;
beforeAll(async () => {
  fake = await startFakeCloud();
});
afterAll(() => fake.stop());
const cloud = {
  stride: 1,
  authUrl: () => fake.authUrl,
  settled: () => fake.settled(),
  setQuota: (...args) => fake.setQuota(...args),
};
const user = cloudUser(cloud.authUrl);

describe("an empty project", () => {
  emptyProjectTests(user, cloud);
});

describe("a new flavor or image", () => {
  replacementTests(user, cloud);
});

describe("the cloud controller and Cinder", () => {
  cloudAddonTests(user, cloud);
});

describe("on clouds unlike the real one", () => {
  const added = leavesProjectAsItWas(user);
  const file = { ...emptyProject, workers: 0, spec: octavia };
  afterEach(() => {
    fake.intercept = undefined;
  });

  test.each([
    ["floating IP", file],
    ["internal address", { workers: 0, spec: octavia }],
  ])("a balancer in ERROR is made anew at the same %s", async (_, own) => {
    // The test server gives out the lowest address that is free, and one below the balancer's will be.
    const port = { network_id: (await user.project.named("networks", "private")).id };
    const { body } = await user.project.call("network", "POST", "ports", { port });
    await user.apply(own);
    await user.project.call("network", "DELETE", `ports/${body.port.id}`);
    const [before, [{ apiAddress }], [{ id }]] = [await added(), await user.machinesOf(own).list(), fake.balancers];
    fake.balancers[0].provisioning_status = "ERROR";
    expect(await user.apply(own)).toEqual(["update-balancer"]);
    expect([await added(), await user.machinesOf(own).list()]).toMatchObject([before, [{ apiAddress }]]);
    expect(fake.balancers[0].id).not.toBe(id);
  });

  test("OVN is asked for nothing that it lacks", async () => {
    fake.balancerProviders.push("ovn");
    const ovn = {
      ...file,
      allowFrom: ["198.51.100.0/24"],
      spec: { api: { loadBalancer: { octavia: { provider: "ovn" } } } },
    };
    const sent = [];
    fake.intercept = ({ line, body }) => {
      if (line.includes("lbaas")) sent.push(JSON.stringify(body));
    };
    await user.apply(ovn);
    expect(sent.join()).toContain("SOURCE_IP_PORT");
    expect(sent.join()).not.toMatch(/allowed_cidrs|timeout_client_data|HTTPS/);
    expect(await user.apply(ovn)).toEqual([]);
  });

  test("a cluster that asks for no balancer, volume or credential never calls Octavia or Cinder", async () => {
    fake.calls.length = 0;
    await runningCloud(user, emptyProject);
    await user.destroy(emptyProject);
    expect(fake.calls.filter((line) => / \/(load-balancer|volume)/.test(line))).toEqual([]);
  });

  test("of several external networks the default is taken, and with no default the file must choose", async () => {
    const withAnother =
      (is_default) =>
      async ({ line, carryOut }) => {
        if (!line.endsWith("GET /network/v2.0/networks")) return undefined;
        const networks = (await carryOut())[1].networks.map((each) => ({ ...each, is_default }));
        return [200, { networks: [...networks, { id: "x", name: "other", "router:external": true }] }];
      };
    fake.intercept = withAnother(false);
    await expect(user.apply(file)).rejects.toThrow('external networks "public", "other"; choose one');
    fake.intercept = withAnother(true);
    expect(await user.plan(file)).toContain("create-network");
  });

  test("an image that the cloud has published anew under its name replaces no server", async () => {
    const world = await runningCloud(user, {});
    for (const server of fake.servers) server.metadata["keeladm-image-id"] = "the one before";
    expect((await applyAll(user, world, {}, { dryRun: true })).actions).toEqual([]);
  });

  test("a server of the last release is judged by the cloud's names, and replaced only by the cluster's name", async () => {
    const world = await runningCloud(user, {});
    for (const { metadata } of fake.servers)
      for (const key of ["flavor-id", "image-id", "image-name"]) delete metadata[`keeladm-${key}`];
    const planFor = (worker) => applyAll(user, world, { worker }, { dryRun: true });
    const [{ id }] = (await user.project.call("compute", "GET", "flavors/detail")).body.flavors;
    for (const same of [{}, { flavor: id }, { image: "retired" }, { flavor: "retired" }])
      expect((await planFor(same)).actions).toEqual([]);
    expect(await planFor({ image: "debian-next", flavor: "large" })).toMatchObject({
      largeRemoval: true,
      actions: [{ values: [{ from: "small" }, { from: "debian" }] }],
    });
  });

  test("an administrator's credential does not make the cluster one", async () => {
    let asked;
    fake.intercept = async ({ line, body, carryOut }) => {
      asked ??= body?.application_credential;
      if (!line.endsWith("auth/tokens")) return undefined;
      const [status, { token }, headers] = await carryOut();
      return [status, { token: { ...token, roles: [...token.roles, { id: "root", name: "admin" }] } }, headers];
    };
    await runningCloud(user, { spec: { openstack: { cinder: true } } });
    expect(asked.roles).toHaveLength(3);
    expect(asked.roles).not.toContainEqual({ id: "root" });
    await user.destroy({ spec: { openstack: { cinder: true } } });
  });
});
