import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { amendContainerdConfig, containerdChanges } from "../../src/resources/runtime/containerd-changes.ts";
import { parseContainerdSettings } from "../../src/resources/runtime/containerd-settings.ts";
import { configAt, debiansConfig, dockersConfig } from "./stock-files.ts";

const desired = { cgroupDriver: "systemd", readsRegistries: false, usualCniFolder: false, localHost: false } as const;
const [cri, runtime] = ['plugins."io.containerd.grpc.v1.cri"', "plugins.'io.containerd.cri.v1.runtime'"];
const systemd = (plugin, handler = "runc") =>
  `[${plugin}.containerd.runtimes.${handler}.options]\nSystemdCgroup = true\n`;
const changesTo = (files, version = "2.3.4") => containerdChanges(parseContainerdSettings(files, version), desired);
const [turnOn, setDriver] = ["the CRI plugin turned on", "SystemdCgroup = true"];

test.each([
  [dockersConfig, [turnOn, setDriver]],
  [`\uFEFF${dockersConfig.replaceAll("\n", "\r\n")}`, [turnOn, setDriver]],
  [`version = 2\n${systemd(cri)}`, []],
  [`version = 3\n${systemd(runtime)}`, []],
  [`version = 2\ndisabled_plugins = ["io.containerd.nri.v1.nri"] # not cri\n${systemd(cri)}`, []],
  // Each of these has the right line, where containerd does not read it.
  [`version = 3\n${systemd(cri)}`, [setDriver]],
  [`version = 2\n${systemd(cri, "nvidia")}`, [setDriver]],
  [`version = 2\n[${cri}.containerd]\ndefault_runtime_name = "nvidia"\n${systemd(cri)}`, [setDriver]],
  [`version = 2\nnote = """\nSystemdCgroup = true\n"""`, [setDriver]],
])("%j needs %j", (text, changes) => {
  expect(changesTo([configAt(text)])).toEqual(changes);
});

test("containerd 1 reads long names only in a file that has a version", () => {
  expect(["1.7.24", "2.1.9"].map((version) => changesTo([configAt(systemd(cri))], version))).toEqual([[setDriver], []]);
});

test("containerd 2 does not read the short name", () => {
  const files = [configAt(systemd("plugins.cri"))];
  expect(["1.7.24", "2.1.9"].map((version) => changesTo(files, version))).toEqual([[], [setDriver]]);
});

test("an import counts only if it is named, and on containerd 1 replaces the plugin's whole table", () => {
  const other = configAt(`version = 2\n[${cri}]\nenable_cdi = true\n`, "conf.d/gpu.toml");
  const main = (imports) => configAt(`version = 2\nimports = ${JSON.stringify(imports)}\n${systemd(cri)}`);
  expect(changesTo([main(["conf.d/*.toml"]), other], "1.7.24")).toEqual([setDriver]);
  expect(changesTo([main(["conf.d/*.toml"]), other], "2.3.4")).toEqual([]);
  expect(changesTo([main(["/etc/containerd/*.toml"]), other], "1.7.24")).toEqual([]);
});

const configurations = [
  [configAt("")],
  [configAt(dockersConfig)],
  [configAt(debiansConfig)],
  [configAt(systemd(cri))],
  [configAt('disabled_plugins = ["cri", "zfs"]\n[plugins.opt]\npath = "/srv"\n')],
  [configAt(`version = 3\n[${runtime}.cni]\nbin_dirs = ["/usr/lib/cni"]\n`)],
  [
    configAt('version = 2\nimports = ["a.toml"]'),
    configAt(`version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n[${cri}]\n`, "a.toml"),
  ],
];

test.each(configurations.map((files) => [files]))(
  "once amended, %j lacks nothing and is not amended again",
  (files) => {
    for (const version of ["1.7.24", "2.3.4"]) {
      for (const cgroupDriver of ["systemd", "cgroupfs"] as const) {
        const all = { cgroupDriver, readsRegistries: true, usualCniFolder: true, localHost: false };
        const changed = amendContainerdConfig(files, all, version);
        const amended = files.map((file) => changed.find(({ path }) => path === file.path) ?? file);
        expect(containerdChanges(parseContainerdSettings(amended, version), all)).toEqual([]);
        expect(amendContainerdConfig(amended, all, version)).toEqual([]);
      }
    }
  },
);

test("all other settings stay, with their types", () => {
  const text = `version = 2
root = "/data/containerd"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.gc.v1.scheduler"]
pause_threshold = 1.0
mutation_threshold = 100
[${cri}.containerd.runtimes]
nvidia = { runtime_type = "io.containerd.runc.v2", options.BinaryName = "/usr/bin/nvidia-container-runtime" }
kata.runtime_type = "io.containerd.kata.v2"
`;
  const [{ content }] = amendContainerdConfig([configAt(text)], desired);
  const runc = { runtime_type: "io.containerd.runc.v2", options: { SystemdCgroup: true } };
  const nvidia = { ...runc, options: { BinaryName: "/usr/bin/nvidia-container-runtime", SystemdCgroup: true } };
  expect(parse(content, { integersAsBigInt: true })).toEqual({
    version: 2n,
    root: "/data/containerd",
    disabled_plugins: ["io.containerd.snapshotter.v1.zfs"],
    plugins: {
      "io.containerd.gc.v1.scheduler": { pause_threshold: 1, mutation_threshold: 100n },
      "io.containerd.grpc.v1.cri": {
        cni: { bin_dir: "/opt/cni/bin" },
        containerd: { runtimes: { runc, nvidia, kata: { runtime_type: "io.containerd.kata.v2" } } },
      },
    },
  });
});

test("a file that is not TOML is told by its place, and none of it is quoted", () => {
  const settings = parseContainerdSettings([configAt('version = 2\npassword = "hunter2')]);
  expect(settings.damage).toMatch(/^line 2, column \d+$/);
  expect(JSON.stringify(settings)).not.toContain("hunter2");
});

test.each(["io.containerd.runc.v1", "io.containerd.kata.v2"])(
  "one amendment is enough for the default runtime %s",
  (type) => {
    const files = [configAt(`version = 2\n[${cri}.containerd.runtimes.runc]\nruntime_type = "${type}"`)];
    const amended = amendContainerdConfig(files, desired, "1.7.24");
    expect(changesTo(amended, "1.7.24")).toEqual([]);
    expect(amended[0].content).toContain(type.replace("runc.v1", "runc.v2"));
  },
);
