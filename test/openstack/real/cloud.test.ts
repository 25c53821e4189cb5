import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Cloud } from "../../../src/providers/openstack/cloud.ts";
import { keeladmWith } from "../../e2e/support/cli.ts";
import { never } from "../../e2e/support/machine.ts";
import { cloudAddonTests } from "../cloud-addons.ts";
import { emptyProjectTests } from "../empty-project.ts";
import { replacementTests } from "../replacement.ts";
import { lifecycleTests } from "../lifecycle.ts";
import { cloudUser } from "../user.ts";
import { send, testLogin } from "../project.ts";
import { authUrl, setQuota } from "./project.ts";

const user = cloudUser(() => authUrl);

const ports = `( ${[5000, 8774, 8776, 9696, 9876].map((port) => `sport = ${port}`).join(" or ")} )`;
/** The cloud finishes a call whose client has gone, and until then holds its connection half open. */
const halfOpen = () => execFileSync("ss", ["-Htn", "state", "close-wait", ports], { encoding: "utf8" });
const settled = () => expect.poll(halfOpen, { timeout: 60_000 }).toBe("");

test("an application credential signs in, and long lists come whole", async () => {
  const { body, headers } = user.project.signedIn;
  const path = `${authUrl}/v3/users/${body.token.user.id}/application_credentials`;
  const made = await send(
    "POST",
    path,
    { application_credential: { name: "keeladm" } },
    headers.get("x-subject-token"),
  );
  const { id, secret } = made.body.application_credential;
  const values = { auth_url: authUrl, application_credential_id: id, application_credential_secret: secret };
  const cloud = new Cloud({ name: "test", values }, never);
  expect(await cloud.list("network", "networks", { limit: "1" })).toHaveLength(3);
  expect(await cloud.list("compute", "flavors/detail", { limit: "1" })).toHaveLength(4);
  expect(await cloud.list("image", "images", { limit: "1" })).toHaveLength(2);
});

test("a token signs in, and one that has ended is named", async () => {
  const token = (await send("POST", `${authUrl}/v3/auth/tokens`, { auth: testLogin() })).headers.get("x-subject-token");
  const values = { auth_url: authUrl, auth_type: "v3token", token, project_id: user.project.id };
  const networks = () => new Cloud({ name: "test", values }, never).list("network", "networks");
  expect(await networks()).toHaveLength(3);
  await fetch(`${authUrl}/v3/auth/tokens`, {
    method: "DELETE",
    headers: { "x-auth-token": token, "x-subject-token": token },
  });
  await expect(networks()).rejects.toThrow("the token of the cloud test has expired, or is not valid");
});

test("the command line, killed twice with SIGKILL, makes each server once, and destroy leaves the project as it was", async () => {
  const { project, folder, fileOf } = user;
  const [before, file] = [await project.holdings(), join(folder, "cluster.yaml")];
  writeFileSync(file, fileOf({ workers: 2, floatingIPNetwork: "public", spec: { artifacts: { from: "packages" } } }));
  const keeladm = keeladmWith(["-f", file]);
  const states = async () => (await project.list("servers")).map(({ status }) => status).join();
  // With no guest to answer, a run would wait for SSH.
  for (const reached of [/BUILD/, /^ACTIVE,ACTIVE,ACTIVE$/]) {
    const { child, done } = keeladm.launch(["apply", "--yes"]);
    await expect
      .poll(async () => (child.exitCode === null ? states() : (await done).stderr), { timeout: 120_000, interval: 200 })
      .toMatch(reached);
    child.kill("SIGKILL");
    await done.then(settled);
  }
  expect(await project.list("floatingips")).toHaveLength(3);
  await keeladm.ok("destroy", "--confirm", "prod");
  expect(await project.holdings()).toEqual(before);
});

describe("machines", () => {
  lifecycleTests(user, { stride: 12, settled });
});

const cloud = { stride: Number(process.env.KILL_STRIDE ?? 5), authUrl: () => authUrl, settled, setQuota };
describe("an empty project", () => {
  emptyProjectTests(user, cloud);
});

describe("a new flavor or image", () => {
  replacementTests(user, cloud);
});

describe("the cloud controller and Cinder", () => {
  cloudAddonTests(user, cloud);
});
