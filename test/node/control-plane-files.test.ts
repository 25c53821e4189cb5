import { generateKeyPairSync } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { describeDifference } from "../../src/kubeadm/differences.ts";
import { keyServicesIn } from "../../src/kubeadm/encryption.ts";
import { components } from "../../src/kubeadm/paths.ts";
import { handEdits } from "../../src/kubeadm/static-pod.ts";
import { etcdMinorIn } from "../../src/node/etcd-version.ts";
import { isAuthentic, nextGeneration, noticeIn, signNotice } from "../../src/node/generation.ts";
import { provideNamedFiles, readNamedFiles } from "../../src/node/named-files.ts";
import { encodeRecord } from "../../src/stored.ts";

const inWords = (list) => list.map(describeDifference).join("; ");

const manifest = (flags, mounts = {}, container = {}) =>
  stringify({
    spec: {
      containers: [
        {
          name: "main",
          command: ["program", ...flags],
          volumeMounts: Object.keys(mounts).map((mountPath, index) => ({ name: `v${index}`, mountPath })),
          ...container,
        },
      ],
      volumes: Object.values(mounts).map((path, index) => ({ name: `v${index}`, hostPath: { path } })),
    },
  });

describe.runIf(process.platform === "linux")("the files that a control plane's flags name", () => {
  function read(files, flags) {
    const folder = mkdtempSync(join(tmpdir(), "keeladm-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), content, { mode: 0o640 });
    }
    const others = Object.fromEntries(components.map((name) => [name, manifest([])]));
    return readNamedFiles(thisMachine(), { ...others, "kube-apiserver": manifest(flags, { "/mnt": folder }) });
  }
  const namesOf = (files) => files.map(({ path }) => path.split("/").at(-1));

  test("are found through the pod's volumes, with those that they name in turn, and no log", async () => {
    const files = await read(
      {
        "a key": "resources: []",
        "admission.yaml": "\uFEFFplugins:\r\n- path: hooks/webhook.yaml\r\n",
        "hooks/webhook.yaml": "users: [{user: {client-key: /mnt/client.key}}]\npath: ../admission.yaml",
        "client.key": Buffer.from([0xff, 0]),
        "tokens.csv": 'a: b: [*c,d,"',
        "audit.log": "",
      },
      [
        "--encryption-provider-config=/mnt/a key",
        "--admission-control-config-file",
        "/mnt/admission.yaml",
        "--token-auth-file=/mnt/tokens.csv",
        "--audit-log-path=/mnt/audit.log",
        "--oidc-ca-file=/etc/passwd",
      ],
    );
    expect(namesOf(files)).toEqual(["a key", "admission.yaml", "tokens.csv", "webhook.yaml", "client.key"]);
    expect(files[0]).toMatchObject({ mode: 0o640, encryptsSecrets: true });
    expect(files[4].content).toEqual(Buffer.from([0xff, 0]));
  });

  test("must include the key of the Secrets", async () => {
    await expect(read({}, ["--encryption-provider-config=/mnt/key"])).rejects.toThrow("Secrets, is missing");
  });

  test("do not replace another key for the Secrets", async () => {
    const [key] = await read({ key: "one" }, ["--encryption-provider-config=/mnt/key"]);
    await provideNamedFiles(thisMachine(), [key]);
    await expect(provideNamedFiles(thisMachine(), [{ ...key, content: Buffer.from("two") }])).rejects.toThrow(
      "is not the one",
    );
  });
});

test("a KMS plugin is named as what a backup depends on", () => {
  const providers = [{ kms: { name: "vault", endpoint: "unix:///run/kms.sock" } }, { identity: {} }];
  expect(keyServicesIn(stringify({ resources: [{ providers }, { providers }] }))).toEqual([
    "the KMS plugin vault at unix:///run/kms.sock",
  ]);
});

test.each([
  [manifest(["--b=2", "--a=1", "--initial-cluster=x"]), ""],
  [`# A note\r\n${manifest(["--a", "1", "--b=2"])}`, ""],
  [manifest(["--a=1", "--b=3", "--profiling"]), "--b: 3 → 2; --profiling: true → (unset)"],
  [manifest(["--a=1", "--b=2", "--client-secret=hunter2"]), "--client-secret: [removed] → (unset)"],
  [manifest(["--a=1", "--b=2"], {}, { env: [{ name: "GOGC", value: "50" }] }), "env.GOGC: 50 → (unset)"],
  [
    manifest(["--a=1", "--b=2"], {}, { env: [{ name: "API_TOKEN", value: "x" }] }),
    "env.API_TOKEN: [removed] → (unset)",
  ],
])("edits made by hand, case %#", (inUse, expected) => {
  expect(inWords(handEdits(inUse, manifest(["--a=1", "--b=2"])))).toBe(expected);
});

test.each([
  ["registry.k8s.io/etcd:3.6.5-0", 3006],
  ["host.example:5000/etcd:v3.10.1@sha256:ab", 3010],
  ["host.example:5000/etcd:latest", undefined],
])("etcd's minor version in %s", (image, minor) => {
  expect(etcdMinorIn(manifest([], {}, { image }))).toBe(minor);
});

describe("the notice of a generation", () => {
  const pem = {
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  };
  const newKeys = () => generateKeyPairSync("ec", { namedCurve: "P-256", ...pem });

  test("is believed only with its own number, and only in its own cluster", () => {
    const { privateKey, publicKey } = newKeys();
    const notice = noticeIn(encodeRecord(signNotice(7, privateKey)));
    expect(isAuthentic(notice, publicKey)).toBe(true);
    expect(isAuthentic({ ...notice, generation: 8 }, publicKey)).toBe(false);
    expect(isAuthentic({ ...notice, signature: "?" }, publicKey)).toBe(false);
    expect(isAuthentic(notice, newKeys().publicKey)).toBe(false);
    expect(isAuthentic(notice, newKeys().publicKey + publicKey)).toBe(true);
  });

  test.each(["", "404 page not found", encodeRecord({ generation: 1e300, signature: "" })])("%j is none", (text) => {
    expect(noticeIn(text)).toBeUndefined();
  });

  test("outranks all that is known, even by a clock that is behind", () => {
    expect([nextGeneration([0, 1], 5000), nextGeneration([9], 5000)]).toEqual([5, 10]);
  });
});
