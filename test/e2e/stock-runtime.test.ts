import { afterAll, beforeAll, expect, test } from "vitest";
import { writeFiles } from "../../src/clients/host/files.ts";
import { dockersConfig, packagedKubelet } from "../node/stock-files.ts";
import { kubectlFor } from "./support/cli.ts";
import { containerd2Layer } from "./support/containerd.ts";
import { Lab } from "./support/lab.ts";
import { packages, version } from "./support/machine.ts";
import { fetchAcrossNodes, readyNodes } from "./support/workloads.ts";

// Two servers with Docker's configuration of containerd, and Kubernetes from a package. The control plane has containerd
// 2 and a package of another version; the worker has containerd 1, and a package of the file's version.
const lab = new Lab("stock-runtime");
const { keeladm } = lab;
const names = ["cp", "w"];

const installPackage = `
cd /srv/package && mkdir -p DEBIAN
printf 'Package: kubelet\\nVersion: %s\\nArchitecture: all\\nMaintainer: none\\nDescription: none\\n' "$(cat /srv/release)" >DEBIAN/control
echo /etc/default/kubelet >DEBIAN/conffiles
dpkg-deb -Znone --build . /srv/kubelet.deb && dpkg --install /srv/kubelet.deb && rm /srv/kubelet.deb
systemctl daemon-reload && systemctl try-restart kubelet`;

async function install(name, release) {
  const content = `#!/bin/sh\necho v${release}\n[ "$1" = version ] || [ "$1" = --version ]\n`;
  const programs = ["kubeadm", "kubelet"].map((program) => ({ path: `/usr/bin/${program}`, content, mode: 0o755 }));
  const files = [
    ...packagedKubelet("--container-runtime=remote").map((file) => ({ ...file, mode: 0o644 })),
    ...(release === version ? [] : programs),
  ];
  await writeFiles(await lab.host(name), [
    ...files.map((file) => ({ ...file, path: `/srv/package${file.path}` })),
    { path: "/srv/release", content: release },
  ]);
  await lab.sh(name, installPackage);
}

const ownState = (name) =>
  lab.sh(
    name,
    `find /etc/containerd /etc/default/kubelet /etc/systemd/system/kubelet* -type f -printf '%m ' -exec sha256sum {} ';' 2>/dev/null || true
    command -v kubelet kubeadm; systemctl is-enabled kubelet; systemctl show -P FragmentPath -P DropInPaths kubelet
    [[ $(systemctl is-active kubelet) == activ* ]] && echo started; ctr plugins list id==cri | wc -l`,
  );
let before;

beforeAll(async () => {
  const { hostImage } = await packages();
  await lab.bootFrom({ ...hostImage, layers: [await containerd2Layer(), ...hostImage.layers] }, "cp");
  await lab.boot("w");
  await lab.sh("w", "install -D -t /srv/package/usr/bin /usr/local/bin/kube{adm,let}");
  for (const name of names) {
    await lab.sh(name, "systemctl disable kubelet; rm /usr/local/bin/kube* /etc/systemd/system/kubelet.service");
    await install(name, name === "w" ? version : "1.30.1");
    await lab.sh(name, "install -m 640 /dev/stdin /etc/containerd/config.toml", `${dockersConfig}oom_score = 5\n`);
    await lab.sh(name, "systemctl restart containerd; systemctl enable --now kubelet");
  }
  lab.write({ controlPlanes: ["cp"], workers: ["w"], spec: { artifacts: { from: "packages" } } });
  before = await Promise.all(names.map(ownState));
});

afterAll(() => lab.close());

test("the plan shows what changes, and containerd is not restarted unasked", async () => {
  const { stdout } = await keeladm.ok("plan");
  expect(stdout).toMatch(/the CRI plugin turned on, SystemdCgroup = true.*\n +restarts containerd/);
  expect(stdout).toMatch(/\/etc\/default\/kubelet is no longer read, with its --container-runtime/);
  expect(await keeladm.attempt("apply")).toMatchObject({ stderr: expect.stringContaining("--yes") });
  expect(await Promise.all(names.map(ownState))).toEqual(before);
});

test("a containerd that does not take the change gets its own configuration back", async () => {
  const broken = `version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n[plugins."io.containerd.grpc.v1.cri".containerd]\nsnapshotter = "none"\n`;
  await lab.sh("w", "cp -a /etc/containerd/config.toml /srv/ && cat >/etc/containerd/config.toml", broken);
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/does not serve Kubernetes with the changed settings.*snapshotter/),
  });
  expect(await lab.sh("w", "cat /etc/containerd/config.toml; systemctl is-active containerd")).toBe(`${broken}active`);
  await lab.sh("w", "cp -a /srv/config.toml /etc/containerd/");
});

test("both become nodes, with their other settings and their packages whole", async () => {
  await keeladm.ok("apply", "--yes");
  const kubectl = await kubectlFor(keeladm);
  expect(await readyNodes(kubectl)).toEqual(names);
  const { items } = await kubectl.json("get", "nodes");
  expect(items.map(({ status }) => status.nodeInfo.containerRuntimeVersion)).toEqual([
    expect.stringContaining("containerd://2."),
    expect.stringContaining("containerd://1."),
  ]);
  await fetchAcrossNodes(kubectl, "w", "cp");
  for (const name of names) {
    expect(
      await lab.sh(name, "grep oom_score\\  /etc/containerd/config.toml; stat -c %a /etc/containerd/config.toml"),
    ).toBe("oom_score = 5\n640");
    expect(await lab.sh(name, "dpkg --verify kubelet")).toBe("");
  }
});

test("an upgrade of the package does not reach the kubelet", async () => {
  await install("w", "1.39.0");
  const running = "/proc/$(systemctl show -P MainPID kubelet)/exe --version; kubeadm version -o short";
  expect(await lab.sh("w", running)).toBe(`Kubernetes v${version}\nv${version}`);
  await keeladm.ok("plan", "--check");
});

test("destroy gives each its own containerd and kubelet back", async () => {
  await keeladm.ok("destroy", "--confirm", "lab");
  expect(await Promise.all(names.map(ownState))).toEqual(before);
});
