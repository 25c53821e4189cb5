import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { bundledSource, openBundle } from "../../src/artifacts/bundle-file.ts";
import { writeImageArchive } from "../../src/artifacts/image-archive.ts";
import { readRegistries } from "../../src/artifacts/registry-access.ts";
import { sentDirectly } from "../../src/artifacts/delivery/courier.ts";
import { pullImage } from "../../src/artifacts/registry.ts";
import { containerdConfig, registriesFolder } from "../../src/artifacts/runtime-files.ts";
import { ownArchitecture, privateArtifact } from "../../src/artifacts/source.ts";
import { sha256, streamedFile, upload, writeFiles } from "../../src/clients/host/files.ts";
import { run } from "../../src/clients/host/run.ts";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { gatherFacts } from "../../src/node/facts.ts";
import { provideRestorer, restorerPath } from "../../src/resources/etcd/restorer.ts";
import { revisionFlags } from "../../src/resources/etcd/revision.ts";
import { registryFiles } from "../../src/resources/files/pool-contents.ts";
import { hostProbes } from "../../src/resources/probes.ts";
import { amendContainerdConfig } from "../../src/resources/runtime/containerd-changes.ts";
import { sandboxImageIn } from "../../src/resources/runtime/containerd-settings.ts";
import { importImage } from "../../src/resources/runtime/images.ts";
import { withSettings } from "../../src/resources/runtime/own-settings.ts";
import { requireKnown } from "../../src/resources/runtime/unknown-settings.ts";
import { misspelling } from "../../src/spec/containerd/known-keys.ts";
import { at, inVersion, settingsIn } from "../../src/spec/containerd/settings.ts";
import { runtimeSchema } from "../../src/spec/runtime.ts";
import { newDownloader, serve } from "../artifacts/server.ts";
import { configAt, debiansConfig, dockersConfig } from "../node/stock-files.ts";
import { keeladmWith } from "./support/cli.ts";
import { containerd2Layer, nodeRoot, sandbox, sandboxOnLoopback } from "./support/containerd.ts";
import { never, scratchFolder, version } from "./support/machine.ts";
import { login, startRegistry } from "./support/registry.ts";

const ownConfig = containerdConfig({
  sandboxImage: "images.invalid/pause:own",
  cniFolder: "/opt/cni/bin",
  localHost: false,
});
const desired = { cgroupDriver: "systemd", readsRegistries: true, usualCniFolder: true, localHost: false } as const;

const [cri, images] = ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images"];
const checked = (configuration) => runtimeSchema.parse({ configuration }).configuration;
const oddText = '/opt/"a" \\ $(b) `c`\n[d]\t\x01 é 😀';
/** In the names of both versions. */
const ownSettings = checked({
  oom_score: -5,
  metrics: { address: "127.0.0.1:1338" },
  timeouts: { "io.containerd.timeout.shim.load": "7s" },
  plugins: {
    "io.containerd.gc.v1.scheduler": { pause_threshold: 0 },
    "io.containerd.internal.v1.restart": { interval: "11s" },
    [images]: { max_concurrent_downloads: 7, snapshotter: "native" },
    [cri]: {
      max_container_log_line_size: 4321,
      stream_idle_timeout: "1h0m0s",
      disable_hugetlb_controller: false,
      containerd: { runtimes: { gpu: { runtime_type: "io.containerd.runc.v2", options: { BinaryName: oddText } } } },
    },
  },
});

/** An image as Docker's builder pushes it: a build for each platform, and beside each its attestation. */
function builtImage() {
  const blobs = new Map();
  const store = (mediaType, value) => {
    const bytes = Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify(value));
    blobs.set(`sha256:${sha256(bytes)}`, bytes);
    return { mediaType, digest: `sha256:${sha256(bytes)}`, size: bytes.length };
  };
  const oci = (kind) => `application/vnd.oci.image.${kind}`;
  const listing = (kind, fields) =>
    store(oci(`${kind}.v1+json`), { schemaVersion: 2, mediaType: oci(`${kind}.v1+json`), ...fields });
  const manifest = (platform, layer) => {
    const config = store(oci("config.v1+json"), { ...platform, rootfs: { type: "layers", diff_ids: [layer.digest] } });
    return { ...listing("manifest", { config, layers: [layer] }), platform };
  };
  const manifests = [["386"], ["amd64"], ["arm", "v7"], ["arm64", "v8"]].flatMap(([architecture, variant]) => {
    const folder = scratchFolder();
    writeFileSync(join(folder, "built-for"), architecture);
    const layer = store(oci("layer.v1.tar"), execFileSync("tar", ["-C", folder, "-c", "built-for"]));
    const build = manifest({ os: "linux", architecture, variant }, layer);
    const attestation = manifest(
      { os: "unknown", architecture: "unknown" },
      store("application/vnd.in-toto+json", { subject: [build] }),
    );
    const annotations = {
      "vnd.docker.reference.type": "attestation-manifest",
      "vnd.docker.reference.digest": build.digest,
    };
    return [build, { ...attestation, annotations }];
  });
  return { blobs, manifests, index: listing("index", { manifests }) };
}

async function pulledArchive() {
  const { blobs, index } = builtImage();
  const { url } = await serve((request, response) =>
    response.end(blobs.get(request.url.split("/").at(-1)) ?? blobs.get(index.digest)),
  );
  const options = { architecture: ownArchitecture, registries: [{ host: "images.invalid", url }] };
  return pullImage(newDownloader(), "images.invalid/app:1", options);
}

/** As `docker save` writes it after a pull: the index, this platform's build, and its attestation without that one's layer. */
function savedArchive() {
  const { blobs, manifests, index } = builtImage();
  const own = manifests.findIndex(({ platform }) => platform.architecture === ownArchitecture);
  const { config, layers } = JSON.parse(blobs.get(manifests[own].digest));
  const folder = scratchFolder();
  mkdirSync(join(folder, "blobs/sha256"), { recursive: true });
  for (const { digest } of [index, manifests[own], manifests[own + 1], config, ...layers])
    writeFileSync(join(folder, "blobs", digest.replace(":", "/")), blobs.get(digest));
  const named = { ...index, annotations: { "io.containerd.image.name": "images.invalid/app:1" } };
  writeFileSync(join(folder, "index.json"), JSON.stringify({ schemaVersion: 2, manifests: [named] }));
  writeFileSync(join(folder, "oci-layout"), '{"imageLayoutVersion":"1.0.0"}');
  execFileSync("tar", ["-cf", "archive", "oci-layout", "index.json", "blobs"], { cwd: folder });
  return join(folder, "archive");
}

describe.each([
  ["1", async () => []],
  ["2", async () => [await containerd2Layer()]],
])("containerd %s", (major, layers) => {
  async function startedWith(...files) {
    const box = await sandbox(...(await layers()));
    await writeFiles(box.host, files);
    return { ...box, log: await box.startContainerd() };
  }

  async function expectFitForKubernetes({ host, sh, log }) {
    expect(await sh("ctr plugins list id==cri")).toMatch(/ ok$/);
    // What the CRI plugin says that it was given.
    expect(log).toMatch(/SystemdCgroup\W+true/);
    expect(log).toMatch(/(BinDir:|binDirs\W+(\/usr\/lib\/cni\W+)?)\/opt\/cni\/bin/);
    expect(log).not.toMatch(/unknown key/);
    expect(await gatherFacts(host, hostProbes)).toMatchObject({
      containerdVersion: expect.stringMatching(`^${major}\\.`),
      containerd: { servesKubernetes: true, cgroupDriver: "systemd", cniFolder: "/opt/cni/bin", readsRegistries: true },
    });
  }

  test("serves Kubernetes with the configuration that keeladm writes", async () => {
    const box = await startedWith(ownConfig);
    await expectFitForKubernetes(box);
    expect(sandboxImageIn(await box.sh("containerd config dump"))).toBe("images.invalid/pause:own");
  });

  const stockFiles = [
    ["Docker's", async () => [configAt(dockersConfig)]],
    ["Debian's", async () => [configAt(debiansConfig)]],
    [
      "one of version 1",
      async () => [configAt('disabled_plugins = ["cri", "zfs"]\n[plugins.scheduler]\npause_threshold = 0.0\n')],
    ],
    [
      "an empty one of its newest version",
      async ({ sh }) => [configAt(await sh("containerd config default | grep ^version"))],
    ],
    ["its own default", async ({ sh }) => [configAt(await sh("containerd config default"))]],
    [
      "one that imports",
      async () => [
        configAt('version = 2\nimports = ["/etc/containerd/conf.d/*.toml"]'),
        configAt(debiansConfig, "conf.d/cni.toml"),
      ],
    ],
  ];

  test.each(stockFiles)("serves Kubernetes once %s is amended", async (_, filesOn) => {
    const box = await sandbox(...(await layers()));
    const files = await filesOn(box);
    await writeFiles(box.host, files);
    const { containerd, containerdVersion } = await gatherFacts(box.host, hostProbes);
    expect(containerd).toMatchObject({ cgroupDriver: "cgroupfs", paths: files.map(({ path }) => path) });
    await writeFiles(box.host, amendContainerdConfig(files, desired, containerdVersion));
    await expectFitForKubernetes({ ...box, log: await box.startContainerd() });
  });

  test.each([["keeladm's", async () => [ownConfig]], ...stockFiles])(
    "reads the cluster file's settings from %s, and is as it was once they have left",
    async (_, filesOn) => {
      const box = await sandbox(...(await layers()));
      let files = await filesOn(box);
      const { containerdVersion } = await gatherFacts(box.host, hostProbes);
      const dumpWith = async (changed) => {
        files = files.map((file) => changed.find(({ path }) => path === file.path) ?? file);
        await writeFiles(box.host, files);
        return parse(await box.sh("containerd config dump"));
      };
      const before = await dumpWith(amendContainerdConfig(files, desired, containerdVersion));
      const request = { configuration: ownSettings, written: [], desired, containerdVersion };
      const { files: changed, written } = withSettings(files, request);
      const dump = await dumpWith(changed);
      const read = ({ keys }) => ({ keys, value: at(dump, ...inVersion(dump.version, keys)) });
      expect(settingsIn(ownSettings).map(read)).toEqual(settingsIn(ownSettings));
      const log = await box.startContainerd();
      await expectFitForKubernetes({ ...box, log });
      expect(log).toMatch(/LogLineSize\W+4321/);
      expect(log).toMatch(/gpu\W.*?SystemdCgroup\W+true.*runc\W|runc\W.*gpu\W.*?SystemdCgroup\W+true/);
      expect(await dumpWith(withSettings(files, { ...request, configuration: {}, written }).files)).toEqual(before);
    },
  );

  test("tells the settings that it knows from those that it would ignore", async () => {
    const { host, sh } = await sandbox(...(await layers()));
    const usual = parse(await sh("containerd config default"));
    expect(settingsIn(usual).filter(({ keys }) => misspelling(keys))).toEqual([]);
    for (const format of new Set([2, usual.version])) {
      const judge = (configuration) => requireKnown(host, checked(configuration), format);
      await judge(ownSettings);
      for (const [configuration, name] of [
        [{ debug: { verbose: false } }, "debug.verbose"],
        [{ timeouts: { "io.containerd.timeout.none": "1s" } }, "timeout.none"],
        [{ plugins: { [cri]: { pull_faster: false } } }, "pull_faster"],
        [{ plugins: { [images]: { pull_faster: "" } } }, "pull_faster"],
        [{ plugins: { [cri]: { containerd: { runtimes: { runc: { fast: 0 } } } } } }, "runc.fast"],
        [{ plugins: { "io.containerd.snapshotter.v1.none": { root_path: "/srv" } } }, "v1.none"],
        [{ plugins: { "io.containerd.transfer.v1.local": { unpack_config: [{ platfrom: "linux" }] } } }, "unpack"],
      ])
        await expect(judge(configuration)).rejects.toThrow(new RegExp(`does not know .*${name as string}`));
      await expect(judge({ oom_score: "low" })).rejects.toThrow(/cannot read runtime.configuration: .*(int|TOML)/);
      const onlyIn2 = judge({ plugins: { [images]: { use_local_image_pull: true } } });
      expect(await onlyIn2.then(() => "known", String)).toMatch(usual.version > 2 ? /^known/ : /does not know/);
    }
  });

  test.each([
    ["that keeladm has pulled", pulledArchive],
    ["from docker save", savedArchive],
  ])("imports an archive %s, whose index lists platforms and attestations that it lacks", async (_, archive) => {
    const { host, sh } = await startedWith(ownConfig);
    await importImage(sentDirectly(host), privateArtifact(await streamedFile(await archive())));
    await sh("ctr --namespace k8s.io images mount images.invalid/app:1 /mnt");
    expect(await sh("cat /mnt/built-for")).toBe(ownArchitecture);
  });

  test.each([
    ["/v2/hub", "", "hub/"],
    ["/hub", "", "hub/"],
    ["/hub", "/hub", ""],
    ["/hub/v2", "/hub", ""],
    ["", "", ""],
  ])("pulls from a mirror at '%s' of a registry at '%s', as keeladm does", async (path, prefix, project) => {
    const registry = await startRegistry({ prefix });
    onTestFinished(registry.stop);
    await registry.push(`oci-archive:${await pulledArchive()}`, `${project}library/app:1`);
    const { username, password } = login;
    vi.stubEnv("MIRROR_PASSWORD", password);
    const mirror = { host: "docker.io", url: `https://${registry.host}${path}`, caFile: registry.caFile, username };
    const artifacts = { registries: [{ ...mirror, password: { fromEnv: "MIRROR_PASSWORD" } }] };
    const registries = await readRegistries({ artifacts, directory: "/" });
    const archive = await pullImage(newDownloader(), "app:1", { architecture: ownArchitecture, registries });
    expect(execFileSync("tar", ["-xOf", archive, "index.json"]).toString()).toContain("docker.io/library/app:1");

    const { host, sh, startContainerd } = await sandboxOnLoopback(...(await layers()));
    await writeFiles(host, [ownConfig, ...registryFiles(registries)]);
    await startContainerd();
    await run(host, [
      "ctr",
      "images",
      "pull",
      `--user=${username}:${password}`,
      `--hosts-dir=${registriesFolder}`,
      "docker.io/library/app:1",
    ]);
    await sh("ctr images mount docker.io/library/app:1 /mnt");
    expect(await sh("cat /mnt/built-for")).toBe(ownArchitecture);
  });

  describe("holding an image of etcd", () => {
    /** Debian's, or the etcd, etcdctl and etcdutl in ETCD_PROGRAMS. */
    const programOf = async (name) => join(process.env.ETCD_PROGRAMS ?? join(await nodeRoot(), "usr/bin"), name);

    async function controlPlaneWith(...programs) {
      const box = await startedWith(ownConfig, {
        path: "/etc/kubernetes/manifests/etcd.yaml",
        content: "spec:\n  containers:\n  - name: etcd\n    image: images.invalid/etcd:any\n",
      });
      const [root, archive] = [scratchFolder(), join(scratchFolder(), "etcd.tar")];
      mkdirSync(join(root, "usr/local/bin"), { recursive: true });
      for (const name of programs) copyFileSync(await programOf(name), join(root, "usr/local/bin", name));
      await writeImageArchive(thisMachine(), { names: ["images.invalid/etcd:any"], root }, archive);
      await importImage(sentDirectly(box.host), privateArtifact(await streamedFile(archive)));
      await box.sh("rm /usr/bin/etcd*");
      return box;
    }

    const sourceOf =
      (path, asked = []) =>
      async () => ({ etcdutl: (wanted) => (asked.push(wanted), streamedFile(path)) });

    test("with no etcdutl, a host is sent that version's, which restores its snapshot", async () => {
      const { host, sh } = await controlPlaneWith("etcd");
      for (const name of ["etcd", "etcdctl"])
        await upload(host, await streamedFile(await programOf(name)), `/srv/${name}`, 0o755);
      await sh("/srv/etcd --data-dir /tmp/old &>/dev/null </dev/null & echo $! >/run/etcd.pid");
      await sh("/srv/etcdctl --command-timeout 60s put key value && /srv/etcdctl snapshot save /tmp/snapshot.db");
      await sh("kill -KILL $(</run/etcd.pid)");

      const asked = [];
      await provideRestorer(host, sourceOf(await programOf("etcdutl"), asked));
      expect(asked).toEqual([/Version: (\S+)/.exec(await sh("/srv/etcd --version"))[1]]);
      const flags = await revisionFlags(host, restorerPath, "/tmp/snapshot.db", 1_800_000_000_000);
      await run(host, [restorerPath, "snapshot", "restore", "/tmp/snapshot.db", "--data-dir=/tmp/new", ...flags]);
      await sh("/srv/etcd --data-dir /tmp/new &>/dev/null </dev/null &");
      const { header, kvs } = JSON.parse(await sh("/srv/etcdctl --command-timeout 60s get key --write-out json"));
      expect([header.revision, atob(kvs[0].value)]).toEqual([1_800_000_000_000_000, "value"]);
    });

    test("with etcdutl, nothing is downloaded", async () => {
      const { host, sh } = await controlPlaneWith("etcd", "etcdutl");
      await provideRestorer(host, () => expect.unreachable());
      expect(await sh(`${restorerPath} version`)).toMatch(/^etcdutl version/);
    });

    test("an etcdutl of another line is refused, whether the host has it or is sent it", async () => {
      const { host } = await controlPlaneWith("etcd");
      const [other, content] = [
        join(scratchFolder(), "etcdutl"),
        "#!/bin/sh\necho 'etcdutl version: 3.4.0 --bump-revision'\n",
      ];
      writeFileSync(other, content);
      await writeFiles(host, [{ path: "/usr/bin/etcdutl", content, mode: 0o755 }]);
      await expect(provideRestorer(host, sourceOf(other))).rejects.toThrow(
        /lacks the etcdutl of etcd 3\.\d+.*it was sent etcdutl version: 3\.4\.0/s,
      );
    });
  });
});

test("a bundle carries the etcdutl of its image of etcd", async () => {
  const path = join(scratchFolder(), "bundle.tar");
  await keeladmWith().ok(
    "bundle",
    "--kubernetes-version",
    version,
    "--from",
    "packages",
    "--os",
    "none",
    "--out",
    path,
  );
  const bundle = await openBundle(path, never);
  const [, etcd] = /\/etcd:([\d.]+)/.exec(bundle.parts.map(({ name }) => name).join());
  const { host, sh } = await sandbox();
  await upload(host, await bundledSource(bundle).etcdutl(etcd), "/srv/etcdutl", 0o755);
  expect(await sh("/srv/etcdutl version")).toContain(`etcdutl version: ${etcd}`);
});
