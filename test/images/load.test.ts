import { randomBytes } from "node:crypto";
import { readFileSync, truncateSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { ownArchitecture } from "../../src/artifacts/source.ts";
import { sha256 } from "../../src/clients/host/files.ts";
import { loadImage } from "../../src/index.ts";
import { archivedImages } from "../../src/resources/images/archive.ts";
import { readMembers } from "../../src/resources/images/members.ts";
import { loadedImages } from "../../src/resources/images/resource.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { inFreshFolder } from "../cli/program.ts";
import { plan, runningCluster } from "../model/runs.ts";
import { World } from "../model/world.ts";
import { smallest } from "../spec/files.ts";
import { archiveOf, dockerFiles, namedAs, ociFiles } from "./archives.ts";

const { at, put } = inFreshFolder();
const read = async (path) => archivedImages(await readMembers(path, "F", undefined), "F");
const imagesOf = async (files, options?) => read(await archiveOf(at(), files, options));
const [own, web] = [`linux/${ownArchitecture}`, "docker.io/library/web:1"];

test.each([false, true])("a Docker archive's names are given in full (gzipped: %s)", async (gzip) => {
  expect(await imagesOf(dockerFiles(["web:1", "localhost/web:2"]), { gzip })).toEqual([
    { name: web, importedAs: web, platforms: [own] },
    { name: "localhost/web:2", importedAs: "localhost/web:2", platforms: [own] },
  ]);
});

test("an OCI archive has the platforms whose layers it holds, and its index decides over a manifest.json", async () => {
  const platforms = [
    { architecture: "arm64", variant: "v8" },
    { os: "unknown", architecture: "unknown" },
  ];
  const files = ociFiles(
    { ...namedAs("1"), "io.containerd.image.name": web },
    { platforms, absent: [{ architecture: "amd64" }] },
  );
  expect(await imagesOf({ ...dockerFiles(["other:1"]), ...files })).toEqual([
    { name: web, importedAs: web, platforms: ["linux/arm64"] },
  ]);
  expect(await imagesOf(ociFiles(namedAs("web:1")))).toEqual([{ name: web, importedAs: "web:1", platforms: [own] }]);
});

const without = (files, name) => Object.fromEntries(Object.entries(files).filter(([each]) => !each.endsWith(name)));

test.each([
  ["holds no image that has a name", dockerFiles(null)],
  ["holds no image that has a name", ociFiles(namedAs("latest"))],
  ["is not the name of an image", ociFiles(namedAs("--all/x:1"))],
  ["neither manifest.json nor oci-layout", { "etc/passwd": Buffer.from("root") }],
  ["its manifest.json is missing or not valid", { "manifest.json": { formatVersion: 1 } }],
  ["its config.json is missing or not valid", without(dockerFiles(["web:1"]), "config.json")],
  ["lacks some of its layers", without(dockerFiles(["web:1"]), "layer.tar")],
  ["lacks some of its layers", without(ociFiles(namedAs("web:1")), sha256(Buffer.alloc(1024)))],
])("an archive is refused: %s", async (message, files) => {
  await expect(imagesOf(files)).rejects.toMatchObject({ exitStatus: 2, message: expect.stringContaining(message) });
});

test.each([
  ["not a tar file", ""],
  ["not a tar file", "FROM scratch\n".repeat(100)],
  ["not a tar file", gzipSync("FROM scratch\n")],
  ["compressed with zstd", Buffer.from("28b52ffd0000", "hex")],
])("a file is refused: %s", async (message, content) => {
  put("f", content);
  await expect(read(at("f"))).rejects.toThrow(message);
});

test.each([false, true])(
  "one that is cut short is refused, though its manifest is whole (gzipped: %s)",
  async (gzip) => {
    const { "0/layer.tar": layer, ...documents } = dockerFiles(["web:1"], { layers: [randomBytes(600_000)] });
    const path = await archiveOf(at(), { ...documents, "0/layer.tar": layer }, { gzip });
    truncateSync(path, readFileSync(path).length - 5000);
    await expect(read(path)).rejects.toThrow("damaged or cut short");
  },
);

test("what is wrong with the request is said before any host is reached", async () => {
  const cluster = parseCluster(`${smallest}  - {name: auto, role: worker, selfJoin: {}}`);
  await expect(loadImage(cluster, at("web:1"))).rejects.toMatchObject({ hint: expect.stringContaining("docker save") });
  await expect(loadImage(cluster, at())).rejects.toThrow("is a folder");
  await expect(loadImage(cluster, at(), { pools: ["gpu"] })).rejects.toThrow('no pool "gpu"; it has control, auto');
  await expect(loadImage(cluster, at(), { pools: ["auto"] })).rejects.toThrow("SSH does not reach");
});

function planned(world, { platforms = ["linux/amd64"], name = web, pools = [] } = {}) {
  const state = world.observe();
  const resource = loadedImages(
    { images: [{ name, platforms }] },
    pools.length > 0 ? pools : state.cluster.pools.map((pool) => pool.name),
  );
  const result = plan(world, { state, workflow: { resources: [resource] } });
  return { ...result, nodes: result.actions.map(({ node }) => node) };
}

test("it goes to all nodes at once or to a pool's, and to none if it does not fit one of them", async () => {
  const world = await runningCluster(1, 2);
  expect(planned(world)).toMatchObject({
    stages: { length: 1 },
    nodes: ["cp-1", "worker-1", "worker-2"],
    warnings: [],
  });
  expect(planned(world, { pools: ["control"] }).nodes).toEqual(["cp-1"]);
  expect(planned(world, { platforms: ["linux/arm64"], pools: ["control"] })).toMatchObject({
    nodes: [],
    refusals: [`cp-1: it is linux/amd64, but ${web} is for linux/arm64`],
  });
  expect(planned(world, { name: "docker.io/library/web:latest" }).warnings).toEqual([
    expect.stringContaining("imagePullPolicy"),
  ]);
  expect(planned(new World(1, 0)).refusals).toEqual([expect.stringContaining("does not exist yet")]);
});
