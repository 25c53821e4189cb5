import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Courier } from "../../src/artifacts/delivery/courier.ts";
import { spoolsFolder } from "../../src/artifacts/delivery/spool.ts";
import { sourceOf } from "../../src/artifacts/source.ts";
import { upstream } from "../../src/artifacts/upstream.ts";
import { sha256, writingTo } from "../../src/clients/host/files.ts";
import { Connections } from "../../src/clients/ssh/connections.ts";
import { KeeladmError } from "../../src/errors.ts";
import { ports } from "../../src/kubeadm/paths.ts";
import { importImage } from "../../src/resources/runtime/images.ts";
import { newDownloader } from "../artifacts/server.ts";
import { Lab } from "./support/lab.ts";
import { bareImage, never, packages, version } from "./support/machine.ts";
import { login, startRegistry } from "./support/registry.ts";
import { stockImage } from "./support/stock-image.ts";

// Three hosts with curl and openssl, and one with only systemd and sshd. `c` has the Rust coreutils, as Ubuntu does. No cluster runs.
const lab = new Lab("delivery");
const equipped = ["a", "b", "c"];
const all = [...equipped, "bare"];

beforeAll(async () => {
  await lab.boot("a", "b");
  await lab.bootFrom(await stockImage(), "c");
  await lab.sh("c", "ln -s /usr/lib/cargo/bin/coreutils/* /usr/local/bin/");
  await lab.bootFrom(await bareImage("trixie"), "bare");
});
afterAll(() => lab.close());

function artifactOf(bytes, isPublic = true) {
  const open = () => (artifact.uploads++, Readable.from([bytes], { objectMode: false }));
  const artifact = { uploads: 0, isPublic, content: async () => ({ id: sha256(bytes), size: bytes.length, open }) };
  return artifact;
}

/** `work` gets a function that gives a host's recipient. Returns what the courier reported. */
async function inStage(work) {
  const notes = [];
  const courier = new Courier({ proxy: async () => undefined, report: (text) => notes.push(text) });
  await courier.during(all.length, () =>
    work(async (name, host?) => courier.recipient(host ?? (await lab.host(name)), lab.address(name))),
  );
  return notes;
}

const give = async (recipient, artifact) => (await recipient).receive(artifact, writingTo("/srv/file", 0o600));
const giveAll = (names, artifact) => inStage((to) => Promise.all(names.map((name) => give(to(name), artifact))));
const onEach = (names, line) => Promise.all(names.map((name) => lab.sh(name, line)));
const expectOn = async (names, bytes) =>
  expect(await onEach(names, "sha256sum </srv/file")).toEqual(names.map(() => `${sha256(bytes)}  -`));
const leftovers = `ls -d ${spoolsFolder} 2>/dev/null || true; grep -ls '^Uid:.61183' /proc/*/status || true`;

async function ask(name, line) {
  const socket = connect(ports.transit, lab.address(name));
  socket.write(`${line}\n`);
  return buffer(socket).catch(() => Buffer.alloc(0));
}

test("a file is sent once, passed on, and leaves no folder or server behind", async () => {
  // More than two of the pieces in which it is read.
  const bytes = randomBytes(33 * 2 ** 20 + 1);
  const artifact = artifactOf(bytes);
  expect(await giveAll(all, artifact)).toEqual([]);
  await expectOn(all, bytes);
  expect(artifact.uploads).toBe(1);
  expect(await onEach(all, leftovers)).toEqual(all.map(() => ""));
});

test("the Rust coreutils serve as well as they take", async () => {
  const bytes = randomBytes(1000);
  const artifact = artifactOf(bytes);
  const notes = await inStage(async (to) => {
    for (const name of ["c", "a"]) await give(to(name), artifact);
  });
  expect([notes, artifact.uploads]).toEqual([[], 1]);
});

test("a private file is encrypted on the way, and the server gives out nothing else", async () => {
  const bytes = Buffer.from("a private image ".repeat(1000));
  const artifact = artifactOf(bytes, false);
  await inStage(async (to) => {
    for (const name of equipped) await give(to(name), artifact);
    const name = await lab.sh("a", `basename ${spoolsFolder}/*/*.private`);
    const sent = await ask("a", name);
    expect([sent.length, sent.includes("private")]).toEqual([bytes.length + 16, false]);
    for (const line of ["key", name.replace("private", "public"), `../*/${name}`, ""])
      expect(String(await ask("a", line))).toBe("");
    expect(await lab.sh("a", "ps -o uid= -C systemd-socket-activate")).toBe("61183");
  });
  await expectOn(equipped, bytes);
  expect(artifact.uploads).toBe(1);
});

test("a host that cannot decrypt is sent a private file directly", async () => {
  const bytes = randomBytes(1000);
  const artifact = artifactOf(bytes, false);
  await inStage(async (to) => {
    for (const name of ["a", "bare"]) await give(to(name), artifact);
  });
  await expectOn(["a", "bare"], bytes);
  expect(artifact.uploads).toBe(2);
});

test("a copy that a host has changed is not used by the next", async () => {
  const bytes = randomBytes(1000);
  const artifact = artifactOf(bytes);
  const notes = await inStage(async (to) => {
    await give(to("a"), artifact);
    await lab.sh("a", `for file in ${spoolsFolder}/*/*.public; do head -c 1000 /dev/zero >$file; done`);
    await give(to("b"), artifact);
  });
  await expectOn(["b"], bytes);
  expect(notes).toEqual([expect.stringContaining("did not arrive whole")]);
});

test("behind firewalls that drop, each is sent the file, and the run says why once", async () => {
  const rules = `table inet test { chain in { type filter hook input priority 0; tcp dport ${ports.transit} drop; }; }`;
  await onEach(equipped, `nft '${rules}'`);
  onTestFinished(() => onEach(equipped, "nft delete table inet test").then(() => {}));
  const bytes = randomBytes(1000);
  expect(await giveAll(equipped, artifactOf(bytes))).toEqual([expect.stringMatching(/port 7446: no connection/)]);
  await expectOn(equipped, bytes);
});

test("when the run's connection ends, the host stops serving and deletes the files", async () => {
  const connections = new Connections({ directory: "/", signal: never });
  const ssh = { user: "root", identityFile: lab.identityFile, configFile: "/dev/null", hostKey: lab.hostKey("a") };
  const bytes = randomBytes(1000);
  const artifact = artifactOf(bytes);
  await inStage(async (to) => {
    await give(to("a", await connections.host({ address: lab.address("a"), ssh })), artifact);
    await give(to("b"), artifact);
    expect(await lab.sh("a", leftovers)).toMatch(/keeladm-transit\n\/proc/);
    await connections.close();
    await expect.poll(() => lab.sh("a", leftovers), { timeout: 10_000 }).toBe("");
    await give(to("c"), artifact);
  });
  await expectOn(equipped, bytes);
});

test("a host whose folder is gone, or has no room, is sent the file directly", async () => {
  const [first, second] = [randomBytes(1000), randomBytes(400_000)];
  await inStage(async (to) => {
    await give(to("a"), artifactOf(first));
    await lab.sh("a", `rm -r ${spoolsFolder}/*`);
    await give(to("a"), artifactOf(second));
  });
  await expectOn(["a"], second);

  await lab.sh("b", "mount -t tmpfs -o size=1M tmpfs /var/cache");
  onTestFinished(() => lab.sh("b", "umount /var/cache").then(() => {}));
  const { artifact } = await releaseOf(second);
  expect(await giveAll(["b"], artifact)).toEqual([expect.stringMatching(/maximum/i)]);
  await expectOn(["b"], second);
});

test("what this machine has in its cache is sent, though the source does not give its checksums", async () => {
  const bytes = randomBytes(1000);
  const { server } = (await releaseOf(bytes)).artifact.publication;
  const publication = { server, locate: () => Promise.reject(new KeeladmError("the server answers 429")) };
  expect(await giveAll(equipped, { ...artifactOf(bytes), publication })).toEqual([expect.stringContaining("429")]);
  await expectOn(equipped, bytes);
});

/** A mirror that gives the hosts `forHosts`, and this machine the real thing. */
async function releaseOf(bytes, forHosts = bytes) {
  const [asked, here] = [[], lab.onSegment(254)];
  const server = createServer(({ url, socket: { remoteAddress } }, response) => {
    if (url.endsWith("/kubelet")) asked.push(remoteAddress);
    response.end(url.endsWith(".sha256") ? sha256(bytes) : remoteAddress === here ? bytes : forHosts);
  });
  await once(server.listen(0, here), "listening");
  onTestFinished(() => void server.close());
  const release = { version, architecture: "amd64", mirror: `http://${here}:${server.address().port}` };
  return { asked, artifact: sourceOf(upstream(newDownloader(), release, { registries: [] })).file("kubelet") };
}

test("hosts that reach the source download for themselves, and this machine only for one that cannot", async () => {
  const bytes = randomBytes(100_000);
  const { asked, artifact } = await releaseOf(bytes);
  expect(await giveAll(equipped, artifact)).toEqual([]);
  expect(new Set(asked.splice(0))).toEqual(new Set(equipped.map(lab.address)));
  await giveAll(["bare"], artifact);
  expect(asked).toEqual([lab.onSegment(254)]);
  await expectOn(all, bytes);
});

test("a download that does not match this machine's checksum is not used", async () => {
  const bytes = randomBytes(100_000);
  const { artifact } = await releaseOf(bytes, randomBytes(100_000));
  expect(await giveAll(equipped, artifact)).toEqual([expect.stringContaining("its SHA-256 is not")]);
  await expectOn(equipped, bytes);
});

test("a host pulls an image's layers with the registry's login and CA", async () => {
  const registry = await startRegistry({ address: lab.onSegment(254) });
  onTestFinished(() => registry.stop());
  await registry.push(`docker-archive:${(await packages()).images}/busybox.tar`, "private/app:1");
  const { host, caFile } = registry;
  const registries = [
    { host, url: `https://${host}`, login: btoa(`${login.username}:${login.password}`), ca: { path: caFile } },
  ];
  const source = sourceOf(upstream(newDownloader(), { version, architecture: "amd64" }, { registries }));
  const name = `${host}/private/app:1`;
  const artifact = { ...source.image(name), content: () => Promise.reject(new Error("this machine was asked")) };
  const ca = readFileSync(caFile);
  await lab.sh("a", `install -D /dev/stdin '/etc/containerd/certs.d/${host}/ca.crt'; systemctl start containerd`, ca);
  expect(await inStage(async (to) => importImage(await to("a"), artifact))).toEqual([]);
  expect(await lab.sh("a", `ctr -n k8s.io images check 'name=="${name}"'`)).toMatch(/ complete .* true/);
});
