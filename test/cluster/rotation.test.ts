import { execFileSync } from "node:child_process";
import { createPublicKey, generateKeyPairSync, X509Certificate } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { caCertHash, certificatesIn } from "../../src/clients/kube/certificates.ts";
import { encryptionConfiguration, secretboxKeysIn } from "../../src/kubeadm/encryption.ts";
import { encryptionConfigName } from "../../src/kubeadm/paths.ts";
import { restoredKey } from "../../src/resources/recovery/backup-keys.ts";
import { newAuthorities } from "../../src/resources/rotation/ca.ts";
import { keyIdOf, privatePem, publicPem } from "../../src/clients/kube/key-pairs.ts";
import { rotatedKeys } from "../../src/resources/rotation/progress.ts";
import { podsWithOtherKeys } from "../../src/resources/rotation/renew-tokens.ts";
import { newSecretsKey } from "../../src/resources/rotation/secrets-key.ts";
import { newSigningKey } from "../../src/resources/rotation/service-account-key.ts";
import { rotationWorkflow } from "../../src/resources/upkeep.ts";
import { describeChange, runWorkflow } from "../model/driver.ts";
import { apply, olderCluster, plan, runningCluster } from "../model/runs.ts";
import { keyUse } from "../model/upkeep.ts";
import { day, loseFile, now } from "../model/world.ts";

const folder = mkdtempSync(join(tmpdir(), "keeladm-rotation-"));
afterAll(() => rmSync(folder, { recursive: true }));
const openssl = (line) => execFileSync("openssl", line.split(" "), { cwd: folder, stdio: "pipe", encoding: "utf8" });
const read = (name) => readFileSync(join(folder, name), "utf8");
const ecdsa = "ec -pkeyopt ec_paramgen_curve:P-256";

function authorities(algorithm = ecdsa) {
  openssl(`req -x509 -newkey ${algorithm} -nodes -days 30 -subj /CN=kubernetes -out ca.crt -keyout ca.key`);
  const names = ["ca", "etcd/ca", "front-proxy-ca"];
  return Object.fromEntries(
    names.flatMap((name) => ["crt", "key"].map((end) => [`${name}.${end}`, read(`ca.${end}`)])),
  );
}

describe("the new keys", () => {
  /** Whether OpenSSL, trusting `root` alone, takes a certificate that the CA in `files` has signed, with the chain after it. */
  function verifies(files, root) {
    for (const [name, text] of Object.entries({
      "new.crt": files["ca.crt"],
      "new.key": files["ca.key"],
      chain: files["ca-chain.pem"],
      root,
    }))
      writeFileSync(join(folder, name), text);
    openssl(
      `req -x509 -newkey ${ecdsa} -nodes -subj /CN=api -CA new.crt -CAkey new.key -out leaf.crt -keyout leaf.key`,
    );
    return openssl("verify -trusted root -untrusted chain leaf.crt").includes("OK");
  }

  test.each([ecdsa, "ec -pkeyopt ec_paramgen_curve:P-384", "rsa:2048"])(
    "a CA of the kind %s gets one of the same, whose certificates those who trust any earlier one can verify",
    async (algorithm) => {
      const first = authorities(algorithm);
      const rotated = async (old, time) => {
        const { files } = await newAuthorities(old, time);
        return { ...old, ...files.switched, ...files.dropped };
      };
      const second = await rotated(first, Date.now() - 2000);
      const third = await rotated(second, Date.now());
      expect([first, second, third].map((each) => verifies(third, each["ca.crt"]))).toEqual([true, true, true]);
      expect(() =>
        verifies({ ...third, "ca.crt": first["ca.crt"], "ca.key": first["ca.key"] }, third["ca.crt"]),
      ).toThrow("verify");

      const [before, after] = [first, third].map((each) => new X509Certificate(each["etcd/ca.crt"]));
      expect(after.publicKey.asymmetricKeyDetails).toEqual(before.publicKey.asymmetricKeyDetails);
      expect([after.ca, after.subject]).toEqual([true, expect.stringMatching(/^CN=kubernetes-\d{8}T\d{6}Z$/)]);
      expect(Math.round((Date.parse(after.validTo) - Date.now()) / day)).toBe(3650);
      expect(new Set(["ca", "etcd/ca", "front-proxy-ca"].map((name) => third[`${name}.key`])).size).toBe(3);
    },
  );

  test("the CA that signs is always the first in its file", async () => {
    const old = authorities();
    const { id, files } = await newAuthorities(old, Date.now());
    const hashes = (step) => certificatesIn(files[step]["ca.crt"]).map(caCertHash);
    const before = caCertHash(old["ca.crt"]);
    expect(["trusted", "switched", "dropped"].map(hashes)).toEqual([[before, id], [id, before], [id]]);
  });

  test("a token is told from one of the old key by its header, as the API server writes that", () => {
    const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
    const { id, files } = newSigningKey({ "sa.key": privatePem(key), "sa.pub": publicPem(key).trim() });
    expect(files.trusted["sa.pub"]).toBe(publicPem(key) + files.dropped["sa.pub"]);
    expect(createPublicKey(files.switched["sa.pub"]).equals(createPublicKey(files.switched["sa.key"]))).toBe(true);
    const line = (pod, kid) =>
      `/var/lib/kubelet/pods/${pod}/volumes/a/token:${Buffer.from(JSON.stringify({ alg: "RS256", kid })).toString("base64url")}`;
    expect(podsWithOtherKeys([line("a", id), line("b", "old")].join("\n"), id)).toEqual(["b"]);
  });

  test("the key of the Secrets is read before it is written with, and plain text stays readable", () => {
    const { id, files } = newSecretsKey({ [encryptionConfigName]: encryptionConfiguration(Buffer.alloc(32)) });
    const texts = Object.values(files).map((each) => each[encryptionConfigName]);
    expect(texts.map((text) => secretboxKeysIn(text).map(({ name }) => name))).toEqual([
      ["keeladm-1", id],
      [id, "keeladm-1"],
      [id],
    ]);
    expect(texts[2]).toMatch(/secretbox[^]*identity/);
  });
});

const [oldCa, newCa] = [authorities(), authorities()].map((files) => files["ca.crt"]);

async function cluster(controlPlanes, workers, file = {}) {
  const world = await runningCluster(controlPlanes, workers, file);
  for (const host of world.hosts.values()) {
    host.trusted = [oldCa];
    host.certificates = [
      { name: "ca", kind: "authority", expiresAt: now + 3000 * day, pem: oldCa },
      ...host.certificates.filter(({ kind }) => kind !== "authority"),
    ];
  }
  return Object.assign(world, { newCa, newCaId: caCertHash(newCa) });
}

const rotate = (world, key, options = {}) => runWorkflow(world, rotationWorkflow(key), options);
const isUnderWay = (world, key) => [...world.hosts.values()].some(({ rotations }) => rotations?.[key]);

function trustNewKey(world, key) {
  for (const name of world.file.controlPlanes)
    Object.assign(world.host(name), {
      rotations: { [key]: { id: world.newCaId, step: "trusted" } },
      keyUse: { [key]: { accepts: ["old", "new"], presents: "old" } },
    });
}

function expectRotated(world, key, names = world.file.controlPlanes) {
  expect(names.map((name) => keyUse(world.host(name), key))).toEqual(
    names.map(() => ({ accepts: ["new"], presents: "new" })),
  );
  expect(isUnderWay({ hosts: new Map(names.map((name) => [name, world.host(name)])) }, key)).toBe(false);
}

describe.each(rotatedKeys)("rotate %s", (key) => {
  test("is asked about once, and its plan shows all that it then does", async () => {
    const world = await cluster(3, 2);
    const plans = [];
    const { outcome, done } = await rotate(world, key, { confirm: (each) => plans.push(each) > 0 });
    expect([outcome, plans.length]).toEqual(["converged", 1]);
    expect([new Set(plans[0].actions.map(describeChange)), plans[0].actions.length]).toEqual([
      new Set(done),
      done.length,
    ]);
    expectRotated(world, key);
    expect(plan(world).actions).toEqual([]);
  });

  test("refuses nobody wherever it is killed, and either it or apply finishes it", async () => {
    const runs = fc.array(fc.tuple(fc.nat(25), fc.boolean()), { minLength: 1, maxLength: 4 });
    await fc.assert(
      fc.asyncProperty(fc.constantFrom(1, 2, 3), fc.nat(2), runs, async (controlPlanes, workers, kills) => {
        const world = await cluster(controlPlanes, workers);
        const hasEnded = () => !isUnderWay(world, key) && keyUse(world.host("cp-1"), key).presents === "new";
        for (const [killAfter, byApply] of [...kills, [Infinity, kills[0][1]]]) {
          if (hasEnded()) break;
          const { outcome } = await (byApply && isUnderWay(world, key)
            ? apply(world, { killAfter })
            : rotate(world, key, { killAfter }));
          expect(["killed", "converged"]).toContain(outcome);
        }
        expectRotated(world, key);
      }),
      { seed: 16, numRuns: 80 },
    );
  });

  test("waits for a control plane that is lost on the way, until that is replaced", async () => {
    const world = await cluster(3, 1);
    await rotate(world, key, { killAfter: 21 });
    await apply(world, { killAfter: 1 });
    world.host("cp-2").up = false;
    expect(await rotate(world, key)).toMatchObject({ outcome: "refused", done: [] });
    world.file.controlPlanes = ["cp-1", "cp-3", "cp-4"];
    const { outcome, done } = await apply(world, { prune: true });
    expect([outcome, done.indexOf("join-node cp-4") > done.indexOf("finish-rotation")]).toEqual(["converged", true]);
    expectRotated(world, key, ["cp-1", "cp-3"]);
  });

  test.each([{ up: false }, { notReady: true }])(
    "is not begun beside an unlisted etcd member with %j",
    async (fault) => {
      const world = await cluster(3, 0);
      Object.assign(world.host("cp-3"), fault);
      world.unlist("cp-3");
      expect(await rotate(world, key)).toEqual({
        outcome: "refused",
        done: [],
        refusals: expect.arrayContaining(["cp-3: this control plane is not in the file"]),
      });
    },
  );

  test("does not take a control plane that has lost its record for one that is done", async () => {
    const world = await cluster(3, 0);
    trustNewKey(world, key);
    world.host("cp-3").rotations = {};
    expect(await apply(world)).toEqual({
      outcome: "refused",
      done: [],
      refusals: [expect.stringContaining("cp-3: it has lost")],
    });
  });
});

test.each(["ca", "service-account-key"])(
  "rotate %s waits for a Ready worker that SSH misses, and names one that is down",
  async (key) => {
    const world = await cluster(1, 1);
    trustNewKey(world, key);
    world.host("worker-1").refusesSsh = true;
    expect(await rotate(world, key)).toMatchObject({ outcome: "refused", done: [] });
    world.host("worker-1").up = false;
    expect(plan(world, { workflow: rotationWorkflow(key) }).warnings).toContainEqual(
      expect.stringContaining("worker-1 is down"),
    );
    expect((await rotate(world, key)).outcome).toBe("converged");
  },
);

test("a node whose pods have tokens of a key that a restore took back gets new ones, once", async () => {
  const world = await cluster(1, 2);
  const [restored, lost] = [1, 2].map(() => publicPem(generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey));
  Object.assign(world.host("cp-1"), {
    tokenKeys: restored,
    keyUse: { "service-account-key": { accepts: ["old", "new"], presents: "old" } },
  });
  world.host("worker-1").renewedTokens = keyIdOf(lost);
  expect((await apply(world)).done).toEqual(["renew-tokens worker-1"]);
  expect(world.host("worker-1").renewedTokens).toBe(keyIdOf(restored));
});

test("a backup from the middle of a rotation is restored with the CA that signs, unless the user names a signer", () => {
  const own = { controllerManager: { extraArgs: [{ name: "cluster-signing-cert-file", value: "/signer.crt" }] } };
  expect([{}, own].map((each) => restoredKey("ca.crt", newCa + oldCa, each))).toEqual([newCa, newCa + oldCa]);
  expect(restoredKey("etcd/ca.crt", newCa + oldCa, {})).toBe(newCa + oldCa);
});

test.each([
  ["ca", "worker-1: no route", (world) => (world.host("worker-1").up = false)],
  ["ca", "worker-1: this node is in no pool", (world) => world.unlist("worker-1")],
  ["ca", "an external CA", (world) => loseFile(world.host("cp-1"), "/etc/kubernetes/pki/ca.key")],
  ["service-account-key", "cp-1: it needs a repair", (world) => (world.host("cp-1").interrupted = "kubelet")],
])("rotate %s is not begun where %s", async (key, words, mishap) => {
  const world = await cluster(1, 1);
  mishap(world);
  expect(await rotate(world, key)).toEqual({
    outcome: "refused",
    done: [],
    refusals: [expect.stringContaining(words)],
  });
});

test("nor with keys of the user's own, or with Secrets that are not encrypted", async () => {
  const apiServer = {
    extraArgs: {
      "service-account-key-file": "/etc/kubernetes/pki/sa.pub",
      "tls-cert-file": "/etc/kubernetes/pki/apiserver.crt",
    },
  };
  const world = await cluster(1, 0, { kubernetes: { version: "1.33.4", apiServer } });
  expect((await rotate(world, "ca")).refusals).toEqual([expect.stringContaining("--tls-cert-file")]);
  expect((await rotate(world, "service-account-key")).refusals).toEqual([
    expect.stringContaining("--service-account-key-file"),
  ]);
  expect((await rotate(await olderCluster(1, 0), "secrets-key")).refusals.join()).toContain("not all under a key");
});

test("a plan warns in the last year of a CA", async () => {
  const world = await cluster(1, 0);
  expect(plan(world).warnings).toEqual([]);
  world.host("cp-1").certificates[0].expiresAt = now + 300 * day;
  expect(plan(world).warnings).toEqual([expect.stringContaining("expires on 2026-10-28; run `keeladm rotate ca`")]);
});
