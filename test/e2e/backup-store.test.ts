// keeladm's S3 and age against SeaweedFS and age themselves. It needs no host.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { checkStore, ownBackups, prune, sendBackup, tidyUploads } from "../../src/agent/backups/send.ts";
import { decrypted } from "../../src/clients/age.ts";
import { sha256 } from "../../src/clients/host/files.ts";
import { Bucket } from "../../src/clients/s3/bucket.ts";
import { S3Connection } from "../../src/clients/s3/connection.ts";
import { keyOfBackup, nameOf, seriesOf } from "../../src/resources/backups/names.ts";
import { readIdentities, readRecipients } from "../../src/spec/age-keys.ts";
import { proxyLogin, startProxy } from "../clients/proxies.ts";
import { ageProgram, newAgeKey } from "./support/age.ts";
import { never } from "./support/machine.ts";
import { startStore, storeKeys } from "./support/seaweedfs.ts";

const series = seriesOf("prod", "11111111-2222-4333-8444-555555555555", 0);
const hour = 3_600_000;
const bytes = (content) => Readable.from([Buffer.from(content)]);
let store, key;

const destinationIn = (prefix, access = {}, of = series) => ({
  bucket: new Bucket({ ...store.access, ...access }, never),
  prefix,
  series: of,
  recipients: [key.recipient],
});
const check = (access) => checkStore(destinationIn("", access).bucket, destinationIn("check/"), "probe");
const withAge = async (args, input?) => execFileSync(await ageProgram(), args, { input, maxBuffer: 2 ** 26 });

beforeAll(async () => {
  [store, key] = await Promise.all([startStore(), newAgeKey()]);
});
afterEach(() => void vi.useRealTimers());
afterAll(() => store?.stop());

test("a backup of several parts is opened by age with each recipient's key, under a prefix with odd characters", async () => {
  const [content, second, prefix] = [randomBytes(17 * 2 ** 20), await newAgeKey(), "a b+c/é&=%41/"];
  const destination = { ...destinationIn(prefix), recipients: [key.recipient, second.recipient] };
  const sent = await sendBackup(destination, Date.now(), bytes(content));
  expect(await store.objects(prefix)).toEqual([`${sent.name}.tar.age`]);
  const path = await store.download(`${sent.name}.tar.age`, prefix);
  for (const { identityFile } of [key, second])
    expect(sha256(await withAge(["--decrypt", "--identity", identityFile, path]))).toBe(sha256(content));
  expect(sha256(await buffer(await destination.bucket.read(sent.key)))).toBe(sha256(readFileSync(path)));
});

test.each([[[]], [["-pq"]]])("keeladm and age read each other, with a key from age-keygen %s", async (flags) => {
  const { identityFile, recipient } = await newAgeKey(...flags);
  const theirs = await withAge(["--recipient", recipient], "hello");
  expect(String(await buffer(await decrypted(bytes(theirs), await readIdentities(identityFile))))).toBe("hello");
  expect(await decrypted(bytes(theirs), await readIdentities(key.identityFile))).toBeUndefined();
  const destination = { ...destinationIn(`kind${flags.length}/`), recipients: await readRecipients([recipient]) };
  const ours = await buffer(
    await destination.bucket.read((await sendBackup(destination, Date.now(), bytes("hi"))).key),
  );
  expect(String(await withAge(["--decrypt", "--identity", identityFile], ours))).toBe("hi");
});

test("pruning leaves a namesake's backups, another generation's, another cluster's, and a user's own objects", async () => {
  const [prefix, now] = ["shared/", Date.now()];
  const others = [{ id: "999999999999" }, { generation: 7 }, { cluster: "prod-2" }].map((other) => ({
    ...series,
    ...other,
  }));
  const own = destinationIn(prefix);
  for (const other of others) await sendBackup(destinationIn(prefix, {}, other), now - 9 * hour, bytes("theirs"));
  await own.bucket.write(`${prefix}prod-notes.txt`, bytes("mine"));
  const before = await store.objects(prefix);
  const sent = [];
  for (const hours of [3, 2, 1, 0]) sent.push(await sendBackup(own, now - hours * hour, bytes("ours")));
  await prune(own, sent[3], 2);
  expect(new Set(await store.objects(prefix))).toEqual(
    new Set([...before, ...sent.slice(2).map(({ name }) => `${name}.tar.age`)]),
  );
});

test("content that fails half way leaves neither an object nor an upload", async () => {
  const destination = destinationIn("broken/");
  async function* failing() {
    yield randomBytes(9 * 2 ** 20);
    throw new Error("the disk is gone");
  }
  await expect(sendBackup(destination, Date.now(), failing())).rejects.toThrow("the disk is gone");
  expect([await store.objects("broken/"), await destination.bucket.uploads("broken/")]).toEqual([[], []]);
});

test("an upload that a dead control plane left is aborted, and one under way or of a namesake is not", async () => {
  const [prefix, now, connection] = ["left/", Date.now(), new S3Connection(store.access, never)];
  const begin = async (of, time, hasPart) => {
    const call = { what: "begin", method: "POST", key: keyOfBackup(prefix, nameOf(of, time)), query: { uploads: "" } };
    await connection.xml(call, "InitiateMultipartUploadResult");
    const { id } = (await destination.bucket.uploads(prefix)).find((upload) => upload.key === call.key);
    if (hasPart)
      (await connection.open({ ...call, method: "PUT", query: { partNumber: "1", uploadId: id }, body: "x" })).resume();
    return call.key;
  };
  const destination = destinationIn(prefix);
  await begin(series, now - 3 * hour, false);
  const kept = [
    await begin(series, now - 2 * hour, true),
    await begin({ ...series, id: "999999999999" }, now - 3 * hour, false),
  ];
  const [underWay, ...rest] = await tidyUploads(destination, () => {});
  expect([underWay.time > now - 5000, rest]).toEqual([true, []]);
  expect(new Set((await destination.bucket.uploads(prefix)).map((upload) => upload.key))).toEqual(new Set(kept));
});

test("a host whose clock is a year out still sends, and names its backup by the store's", async () => {
  const [destination, now] = [destinationIn("clock/"), Date.now()];
  vi.useFakeTimers({ toFake: ["Date"], now: now - 8760 * hour, shouldAdvanceTime: true });
  await ownBackups(destination);
  expect(Math.abs((await sendBackup(destination, Date.now(), bytes("late"))).time - now)).toBeLessThan(60_000);
});

test("more objects than one page holds are all listed", async () => {
  const connection = new S3Connection({ ...store.access, endpoint: store.plainEndpoint }, never);
  for (let index = 0; index < 1005; index++)
    (await connection.open({ what: "write", method: "PUT", key: `many/${index}` })).resume();
  const listed = await destinationIn("").bucket.list("many/");
  expect([listed.length, new Set(listed.map((object) => object.key)).size]).toEqual([1005, 1005]);
});

test.each([
  [{ secretKey: "wrong-secret" }, "SignatureDoesNotMatch"],
  [{ accessKey: "WRONGACCESS" }, "InvalidAccessKeyId"],
  [{ bucket: "missing" }, "NoSuchBucket"],
  [{ ca: undefined }, "certificate"],
])("the check finds %j, and shows no key", async (wrong, cause) => {
  const { message } = await check(wrong).catch((error) => error);
  expect(message).toContain(cause);
  for (const secret of [...Object.values(storeKeys), "wrong-secret", "WRONGACCESS"])
    expect(message).not.toContain(secret);
});

test.each(["http", "socks5"])(
  "it goes through a proxy by %s, to https and to http, and leaves nothing",
  async (kind) => {
    const { host, asked } = await startProxy(kind);
    for (const direct of [store.access.endpoint, store.plainEndpoint]) {
      const endpoint = direct.replace("127.0.0.1", "store.example");
      await check({ endpoint, proxy: `${kind}://${proxyLogin}@${host}` });
      expect(asked).toContain(new URL(endpoint).host);
    }
    expect(await store.objects("check/")).toEqual([]);
  },
);

test("a store that is away or full takes nothing, and keeps what it had", async () => {
  const destination = destinationIn("full/");
  const { name } = await sendBackup(destination, Date.now() - hour, bytes("old"));
  await store.stop();
  await expect(sendBackup(destination, Date.now(), bytes("new"))).rejects.toThrow("ECONNREFUSED");
  await store.start({ full: true });
  await expect(sendBackup(destination, Date.now(), bytes(randomBytes(2 ** 20)))).rejects.toThrow("cannot write");
  expect([await store.objects("full/"), await destination.bucket.uploads("full/")]).toEqual([[`${name}.tar.age`], []]);
});
