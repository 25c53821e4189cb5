import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { bundledSource, openBundle, releasesIn, verifyBundle, writeBundle } from "../../src/artifacts/bundle-file.ts";
import { parseOsRelease } from "../../src/artifacts/os-packages.ts";
import { inFreshFolder } from "../cli/program.ts";
import { temporaryFolder } from "../temporary-folder.ts";

const { signal } = new AbortController();
const header = { kubernetesVersion: "1.34.3", architecture: "amd64", imageRepository: "registry.k8s.io" };

async function newBundle() {
  const folder = temporaryFolder();
  const source = join(folder, "source");
  writeFileSync(source, "the program ".repeat(5000));
  const contents = [
    { kind: "file", name: "kubeadm", path: source },
    { kind: "image", name: "registry.k8s.io/pause:3.10", path: source },
  ];
  return (await writeBundle(join(folder, "a: bundle"), temporaryFolder(), header, contents, signal)).path;
}

test("a bundle gives back its parts, and can be checked by hand", async () => {
  const bundle = await openBundle(await newBundle(), signal);
  await verifyBundle(bundle, signal);
  const source = bundledSource(bundle);
  expect(await text((await source.image("registry.k8s.io/pause:3.10").content()).open())).toBe(
    "the program ".repeat(5000),
  );
  await expect(source.file("kubelet").content()).rejects.toThrow("does not hold kubelet");
  const byHand = execFileSync("sh", ["-c", 'tar -xf "$0" && sha256sum -c SHA256SUMS', bundle.path], {
    cwd: temporaryFolder(),
  });
  expect(String(byHand).match(/: OK/g)).toHaveLength(3);
});

test("a bundle holds a containerd for each version that is named, and the first serves where none is", async () => {
  const folder = temporaryFolder();
  const contents = ["2.3.4", "1.7.24"].map((version) => ({
    kind: "file",
    name: "containerd",
    version,
    path: join(folder, version),
  }));
  for (const { path, version } of contents) writeFileSync(path, `containerd ${version}`);
  const { path } = await writeBundle(join(folder, "bundle"), temporaryFolder(), header, contents, signal);
  const bundle = await openBundle(path, signal);
  const read = async (version?) => text((await bundledSource(bundle, version).file("containerd").content()).open());
  expect([releasesIn(bundle).containerd, await read(), await read("1.7.24")]).toEqual([
    "2.3.4",
    "containerd 2.3.4",
    "containerd 1.7.24",
  ]);
  await expect(read("2.2.7")).rejects.toThrow("does not hold containerd 2.2.7");
});

test("a bundle that GNU tar packed, as in the first release, is read", async () => {
  const [folder, { path, parts }] = [temporaryFolder(), await openBundle(await newBundle(), signal)];
  execFileSync("tar", ["-xf", path], { cwd: folder });
  execFileSync("tar", ["-cf", path, "SHA256SUMS", "manifest.json", ...parts.map(({ member }) => member)], {
    cwd: folder,
  });
  const bundle = await openBundle(path, signal);
  await verifyBundle(bundle, signal);
  expect(await text((await bundledSource(bundle).file("kubeadm").content()).open())).toBe("the program ".repeat(5000));
});

test("a part that is read late comes whole", async () => {
  const part = (
    await bundledSource(await openBundle(await newBundle(), signal))
      .file("kubeadm")
      .content()
  ).open();
  await sleep(300);
  expect(await text(part)).toHaveLength(60_000);
});

test.each([
  ["a changed part", (bytes) => bytes.replace("the program", "the pr0gram"), "the checksum of kubeadm is wrong"],
  ["a changed manifest", (bytes) => bytes.replace("1.34.3", "1.34.4"), "the checksum of its manifest is wrong"],
  ["a cut-off end", (bytes) => bytes.slice(0, 100_000), "is damaged"],
  ["no content", () => "", "is damaged"],
  ["another kind of file", () => "apiVersion: keeladm/v1\n", "is not a keeladm bundle"],
  ["a newer format", (bytes) => bytes.replace('"formatVersion": 1', '"formatVersion": 2'), "from a newer keeladm"],
])("one with %s is refused", async (_, change, message) => {
  const path = await newBundle();
  writeFileSync(path, change(readFileSync(path, "latin1")), "latin1");
  const checked = openBundle(path, signal).then((bundle) => verifyBundle(bundle, signal));
  await expect(checked).rejects.toMatchObject({ exitStatus: 4, message: expect.stringContaining(message) });
});

const { keeladm } = inFreshFolder();

test.each([
  ["bundle --out b.tar", "name a version"],
  ["bundle --out b.tar --kubernetes-version 1.30.1 --os none", "1.32 and later"],
  ["bundle --out b.tar --kubernetes-version 1.34.3 --os gentoo", "debian-12, debian-13"],
  ["bundle --out b.tar --kubernetes-version 1.34.3 --os none --image No", "is not the name of an image"],
  ["bundle --out no/b.tar --kubernetes-version 1.34.3 --os none", "cannot write no/b.tar"],
])("%s is bad usage, and downloads nothing", (words, message) => {
  expect(keeladm(words)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});

test.each([
  ['ID=debian\nVERSION_ID="13"\n', "debian-13", "debian"],
  ['NAME="Ubuntu"\nVERSION_ID="24.04"\nID=ubuntu\nID_LIKE=debian\n', "ubuntu-24.04", "debian"],
  ['ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.4"\n', "rhel-9", "rhel"],
  ['ID="rhel"\nID_LIKE="fedora"\nVERSION_ID="10.0"\n', "rhel-10", "rhel"],
  ["ID=arch\n", "arch", undefined],
  ["", "linux", undefined],
])("the os-release %j is %s", (release, name, family) => {
  expect(parseOsRelease(release)).toEqual({ name, family });
});

test("a bundle from before they had etcdutl gives all else, and says how to get that", async () => {
  const source = bundledSource(await openBundle(await newBundle(), signal));
  expect(await text((await source.file("kubeadm").content()).open())).toContain("the program");
  await expect(source.etcdutl("3.6.5")).rejects.toMatchObject({
    message: expect.stringContaining("does not hold etcdutl"),
    hint: expect.stringContaining("keeladm bundle"),
  });
});
