import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readMember, writeTar } from "../../src/tar.ts";
import { archiveOf, dockerFiles, namedAs, ociFiles } from "../images/archives.ts";
import { kubectlFor, succeeding } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { packages } from "./support/machine.ts";
import { pod, startPods } from "./support/workloads.ts";

const lab = new Lab("images");
const { keeladm } = lab;
const hosts = { controlPlanes: ["cp1"], workers: ["w1"] };
let kubectl, busybox;
let pods = 0;

beforeAll(async () => {
  await lab.boot("cp1", "w1");
  lab.write(hosts);
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  busybox = await buffer(readMember(join((await packages()).images, "busybox.tar"), "layer.tar"));
});

afterAll(() => lab.close());

/** Those of an image in which /word holds `word`. */
async function layersWith(word) {
  writeFileSync(join(lab.folder, "word"), word);
  await writeTar(join(lab.folder, "layer.tar"), lab.folder, ["word"]);
  return [busybox, readFileSync(join(lab.folder, "layer.tar"))];
}

async function wordOn(nodeName, image) {
  const name = `reader-${pods++}`;
  const containers = [{ name, image, imagePullPolicy: "Never", command: ["sleep", "3600"] }];
  await startPods(kubectl, pod(name, { nodeName, containers }));
  return kubectl.ok("exec", name, "--", "cat", "/word");
}

const nodesWith = async (name) => {
  const lists = await Promise.all(["cp1", "w1"].map((node) => lab.sh(node, "ctr -n k8s.io images list -q")));
  return ["cp1", "w1"].filter((_, index) => lists[index].includes(name));
};

test("a Docker archive goes to every node, and a pod runs it; a dry run sends nothing", async () => {
  const archive = await archiveOf(lab.folder, dockerFiles(["web:1"], { layers: await layersWith("one") }));
  const planned = await keeladm.json("image", "load", archive, "--dry-run");
  expect(planned).toMatchObject({ images: ["docker.io/library/web:1"], actions: [{ node: "cp1" }, { node: "w1" }] });
  expect(await nodesWith("web:1")).toEqual([]);
  const { stdout } = await keeladm.ok("image", "load", archive, "--concurrency=1");
  expect(stdout).toBe("Loaded docker.io/library/web:1 on 2 nodes.\n");
  expect([await wordOn("cp1", "web:1"), await wordOn("w1", "web:1")]).toEqual(["one", "one"]);
});

test("a gzipped OCI archive from standard input takes the name over, in one pool", async () => {
  const files = ociFiles(namedAs("web:1"), { layers: await layersWith("two"), absent: [{ architecture: "386" }] });
  // As `tar --blocking-factor` pads it.
  const input = gzipSync(Buffer.concat([readFileSync(await archiveOf(lab.folder, files)), Buffer.alloc(1 << 20)]));
  await succeeding(keeladm.launch(["image", "load", "-", "--pool=worker"], { input }).done);
  expect([await wordOn("cp1", "web:1"), await wordOn("w1", "web:1")]).toEqual(["one", "two"]);
});

test("an image for another architecture reaches no node", async () => {
  const archive = await archiveOf(lab.folder, dockerFiles(["odd:1"], { platform: { architecture: "s390x" } }));
  const { status, stdout } = await keeladm.attempt("image", "load", archive, "-o", "json");
  const refused = (node) => ({ node, message: expect.stringContaining("odd:1 is for linux/s390x") });
  expect({ status, ...JSON.parse(stdout) }).toMatchObject({ status: 1, problems: [refused("cp1"), refused("w1")] });
  expect(await nodesWith("odd:1")).toEqual([]);
});

test("nodes that are out of reach are named, and the others get the image", async () => {
  lab.write({ ...hosts, morePools: [{ name: "auto", role: "worker", selfJoin: {} }] });
  await lab.powerOff("w1");
  const { status, stderr } = await keeladm.attempt(
    "image",
    "load",
    await archiveOf(lab.folder, dockerFiles(["late:1"])),
  );
  expect(status).toBe(1);
  expect(stderr).toMatch(/self-joined nodes of the pool auto[^]*could not be reached:\s+w1/);
  expect(await lab.sh("cp1", "ctr -n k8s.io images list -q")).toContain("docker.io/library/late:1");
});
