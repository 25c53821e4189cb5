import { afterAll, beforeAll, describe } from "vitest";
import { cloudAddonTests } from "./cloud-addons.ts";
import { emptyProjectTests } from "./empty-project.ts";
import { startFakeCloud } from "./fake/cloud.ts";
import { replacementTests } from "./replacement.ts";
import { cloudUser } from "./user.ts";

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
