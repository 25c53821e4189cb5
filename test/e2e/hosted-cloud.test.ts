import { writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { cloudUser } from "../openstack/user.ts";
import { keeladmWith, kubectlFor } from "./support/cli.ts";
import { startCloudOn } from "./support/cloud-on-hosts.ts";
import { startHosting } from "./support/hosting.ts";
import { Lab } from "./support/lab.ts";
import { mirrorFolder } from "./support/mirror.ts";
import { readyNodes } from "./support/workloads.ts";

// A hosted control plane, with a worker that is an OpenStack server.
const [lab, worker] = [new Lab("hosted-cloud"), "prod-worker-1"];
const keeladm = keeladmWith(["-f", lab.file]);
let dev, cloud, mirror, before;

beforeAll(async () => {
  ({ cloud, mirror } = await startCloudOn(lab, [worker], await mirrorFolder()));
  dev = await startHosting();
  await lab.openWayTo(dev.gateway);
});

const user = cloudUser(() => cloud.authUrl);

afterAll(async () => {
  cloud?.stop();
  mirror?.stop();
  await lab.close();
  await keeladmWith(["--name", "dev"]).ok("down");
});

test("the server joins through the gateway, and its pods' logs come back through the tunnel", async () => {
  const file = JSON.parse(user.fileOf({ spec: { artifacts: { from: "packages" }, api: dev.api("prod") } }));
  file.spec.pools[0] = { name: "control", role: "control-plane", ...dev.hosted() };
  writeFileSync(lab.file, JSON.stringify(file));
  await dev.prepare(lab.file);
  before = await user.project.holdings();
  await keeladm.ok("apply", "--yes");
  const kubectl = await kubectlFor(keeladm);
  expect(await readyNodes(kubectl)).toEqual([worker]);
  expect((await kubectl.json("get", "node", worker)).spec.providerID).toBe(`openstack:///${cloud.servers[0].id}`);
  await kubectl.ok("rollout", "status", "--namespace=kube-system", "deployment/coredns", "--timeout=120s");
  expect(await kubectl.ok("logs", "--namespace=kube-system", "deployment/coredns")).toContain("CoreDNS");
  expect(await keeladm.json("plan")).toMatchObject({ actions: [], warnings: [] });
});

test("destroy leaves nothing in the cloud, nor in the hosting cluster", async () => {
  await keeladm.ok("destroy", "--confirm", "prod");
  expect(await user.project.holdings()).toEqual(before);
  expect(await dev.kubectl.ok("get", "namespaces")).not.toContain("prod");
});
