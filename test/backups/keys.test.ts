import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import { expect, test } from "vitest";
import { readIdentities, readRecipients } from "../../src/spec/age-keys.ts";
import { clusterOf } from "../model/world.ts";
import { temporaryFolder } from "../temporary-folder.ts";

const identity = await generateX25519Identity();
const recipient = await identityToRecipient(identity);
const keyFile = `# created: 2026-01-01T00:00:00Z\n# public key: ${recipient}\n${identity}\n`;
const mistyped = (key) => key.slice(0, -3) + key.slice(-2);

function saved(content) {
  const path = join(temporaryFolder(), "key.txt");
  writeFileSync(path, content);
  return path;
}

test.each([
  ["by age-keygen", keyFile],
  ["by Notepad", `\uFEFF${keyFile.replaceAll("\n", "\r\n")}`],
  ["by PowerShell", Buffer.from(`\uFEFF${keyFile.replaceAll("\n", "\r\n")}`, "utf16le")],
  ["with the terminal's line", `Public key: ${recipient}\n${keyFile}`],
  ["from a password manager", `  ${identity.toLowerCase()}\u00a0 # prod`],
])("an identity is read as it is saved %s", async (_, content) => {
  expect(await readIdentities(saved(content))).toEqual([identity]);
});

test.each([
  [`# key\n${mistyped(identity)}`, /:2: this secret key is cut off/],
  [recipient, /not its secret key/],
  ["-----BEGIN OPENSSH PRIVATE KEY-----", /SSH keys/],
  ["age-encryption.org/v1\n-> scrypt", /itself encrypted/],
  ["# nothing\n", /holds no age key/],
])("a wrong identity file is refused, and not quoted (%#)", async (content, cause) => {
  const error = await readIdentities(saved(content)).catch((thrown) => thrown);
  expect(error).toMatchObject({ exitStatus: 2, message: expect.stringMatching(cause) });
  expect(error.message).not.toContain(identity.slice(20, 40));
});

test("a recipient is given by itself or in a file, and never as its secret key", async () => {
  expect(await readRecipients([` ${recipient}\n`, saved(`# ops\r\n${recipient}\r\n`)])).toEqual([recipient]);
  await expect(readRecipients([mistyped(recipient)])).rejects.toThrow("cut off");
  for (const given of [identity, saved(keyFile)]) {
    const { message } = await readRecipients([given]).catch((error) => error);
    expect([message.includes("this is a secret key"), message.includes(identity)]).toEqual([true, false]);
  }
});

const s3 = {
  endpoint: "https://s3.example.com/",
  bucket: "k8s",
  accessKey: { fromEnv: "A" },
  secretKey: { fromEnv: "B" },
};
const backupsOf = (backups) =>
  clusterOf({ controlPlanes: ["cp-1"], workers: [], kubernetes: { version: "1.34.3" }, backups }).backups;

test.each(["prod", "/prod", "prod/", "prod//"])("the prefix %s is a folder", (prefix) => {
  expect(backupsOf({ recipients: [recipient], s3: { ...s3, prefix } }).s3).toMatchObject({
    endpoint: "https://s3.example.com",
    prefix: "prod/",
    region: "us-east-1",
  });
});

test.each([
  [{ s3 }, "always encrypted"],
  [{ recipients: [recipient] }, "add s3"],
  [{ s3, recipients: [mistyped(recipient)] }, "wrong character"],
  [{ s3, recipients: [identity] }, "this is a secret key"],
  [{ s3: { ...s3, secretKey: identity }, recipients: [recipient] }, "never the secret itself"],
  [{ s3: { ...s3, bucket: "s3://k8s" }, recipients: [recipient] }, "not a bucket's name"],
  [{ s3: { ...s3, prefix: "../other" }, recipients: [recipient] }, "not a prefix"],
])("a cluster file with wrong backups is refused (%#)", (backups, cause) => {
  expect(() => backupsOf(backups)).toThrow(cause);
  expect(() => backupsOf(backups)).not.toThrow(identity.slice(0, 30));
});
