import { createPrivateKey, X509Certificate } from "node:crypto";
import { beforeAll, expect, test } from "vitest";
import { derive, recipeIn, staleness } from "../../src/resources/hosted/pki/derive.ts";
import { recipeOf } from "../../src/resources/hosted/pki/recipe.ts";
import { newKeys } from "../../src/resources/hosted/pki/resource.ts";
import { hostedState } from "./states.ts";

const [day, now, recipe] = [86_400_000, Date.now(), recipeOf(hostedState())];
let keys, files;

beforeAll(async () => {
  keys = await newKeys(recipe.algorithm, 3650 * 86_400);
  files = await derive(keys, recipe, now);
});

test("each certificate has its own key, and is signed by its CA and by no other", () => {
  for (const [name, { authority }] of Object.entries(recipe.leaves)) {
    const certificate = new X509Certificate(files[`${name}.crt`]);
    const signers = ["ca", "etcd/ca", "front-proxy-ca"].filter((ca) =>
      certificate.verify(new X509Certificate(keys[`${ca}.crt`]).publicKey),
    );
    expect([name, signers, certificate.ca]).toEqual([name, [authority], false]);
    expect(certificate.checkPrivateKey(createPrivateKey(files[`${name}.key`]))).toBe(true);
  }
});

test("the API server's has every name by which it is dialled", () => {
  const certificate = new X509Certificate(files["apiserver.crt"]);
  const names = ["team.example.com", "tunnel.team.example.com", "kubernetes", "kubernetes.default.svc.cluster.local"];
  expect(names.map((name) => certificate.checkHost(name))).toEqual(names);
  for (const address of ["10.96.0.1", "127.0.0.1", "240.0.0.1"]) expect(certificate.checkIP(address)).toBe(address);
});

test("they are made anew when a third of their life is left, and when a key or a name changes", () => {
  expect(staleness(files, keys, recipeIn(files), now + 240 * day)).toBeUndefined();
  expect(staleness(files, keys, recipe, now + 245 * day)).toContain("near their end");
  expect(staleness(files, keys, recipe, now + 366 * day)).toContain("expired");
  expect(staleness({}, keys, recipe, now)).toContain("no certificates");
  expect(staleness(files, { ...keys, "sa.key": "other" }, recipe, now)).toContain("changed");
  const renamed = recipeOf(hostedState({ expose: { hosts: ["team.example.com", "more.example.com"] } }));
  expect(staleness(files, keys, renamed, now)).toContain("changed");
});

test("the order in which a Secret gives its keys makes no difference", () => {
  expect(staleness(files, Object.fromEntries(Object.entries(keys).toReversed()), recipe, now)).toBeUndefined();
});
