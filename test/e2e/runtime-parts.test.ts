// A bare server that the last release has made a node of. It got all four parts of the runtime, and no receipts.

import { cpSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { pinnedReleases } from "../../src/artifacts/upstream.ts";
import { keeladmWith, kubectlFor } from "./support/cli.ts";
import { containerd2Layer, nodeRoot } from "./support/containerd.ts";
import { Lab } from "./support/lab.ts";
import { bareImage, packages, previousVersion as version, scratchFolder } from "./support/machine.ts";
import { mirrorFolder, pushKubernetes, serveMirror } from "./support/mirror.ts";
import { startRegistry } from "./support/registry.ts";
import { releasedProgram, whyNoRelease } from "./support/release.ts";
import { containerdPrograms, publishContainerd, publishRelease } from "./support/runtime-upgrade.ts";
import { pod, startPods } from "./support/workloads.ts";

describe.skipIf(whyNoRelease())("the runtime that the last release installed", () => {
  const lab = new Lab("runtime-parts", version);
  const env = { KEELADM_HOME: scratchFolder() };
  const keeladm = keeladmWith(["-f", lab.file], { env });
  let mirror, registry, kubectl, containerd2;

  function write(mirrorPath, spec = {}) {
    const { host, caFile } = registry;
    const artifacts = {
      mirror: `http://${mirror.host}${mirrorPath}`,
      imageRepository: `${host}/public`,
      registries: [{ host, caFile }],
    };
    lab.write({ controlPlanes: ["cp"], spec: { artifacts, ...spec } });
  }
  const programs = () =>
    lab.sh("cp", "sha256sum /usr/local/sbin/runc /opt/cni/bin/{bridge,portmap,tuning} /usr/local/bin/c*");
  const planned = async () =>
    (await keeladm.json("plan")).actions.flatMap(({ kind, values }) => (kind === "upgrade-runtime" ? values : []));

  beforeAll(async () => {
    const [program, files] = [await releasedProgram(), await mirrorFolder(version)];
    // The mirror has Debian's builds under upstream's names, so each is older than its name says.
    await publishRelease(files, "containerd", ["-C", join(await nodeRoot(), "usr"), ...containerdPrograms], "2.2.7");
    containerd2 = await publishContainerd(files, await containerd2Layer());
    cpSync(join(files, "github.com"), join(files, "broken/github.com"), { recursive: true, dereference: true });
    await publishRelease(join(files, "broken"), "runc", '#!/bin/sh\n[ "$1" = --version ]\n');

    await lab.bootFrom(await bareImage("bookworm"), "cp");
    const address = lab.onSegment(254);
    [mirror, registry] = [await serveMirror(files, address), await startRegistry({ address })];
    await pushKubernetes(registry, "public", version);
    await registry.push(`docker-archive:${(await packages(version)).images}/busybox.tar`, "public/busybox:1");
    await lab.sh("cp", `echo 'deb [trusted=yes] http://${mirror.host}/debian-12 ./' >/etc/apt/sources.list`);
    write("");
    await keeladmWith(["-f", lab.file], { env }, program).ok("apply");
    kubectl = await kubectlFor(keeladm);
  });

  afterAll(async () => {
    mirror?.stop();
    await registry?.stop();
    await lab.close();
  });

  test("is known for keeladm's", async () => {
    expect(await planned()).toEqual([
      { path: "containerd", from: expect.stringMatching(/^1\.7\./), to: pinnedReleases.containerd },
      { path: "runc", from: expect.stringMatching(/^1\.1\./), to: pinnedReleases.runc },
      { path: "cni-plugins", from: null, to: pinnedReleases["cni-plugins"] },
    ]);
  });

  test("stays when a new runc can start nothing", async () => {
    const [running] = /\d+\.\d+\.\d+/.exec(await lab.sh("cp", "containerd --version"));
    write("/broken", { runtime: { version: running }, timeouts: { component: "30s" } });
    const before = [await programs(), await planned()];
    expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/no new pod started.*Its old programs are back and running/s),
    });
    expect([await programs(), await planned()]).toEqual(before);
  });

  test("is upgraded whole, but for a CNI plugin that someone else has put there", async () => {
    await lab.sh(
      "cp",
      "install /dev/stdin /opt/cni/bin/tuning",
      "#!/bin/sh\necho CNI tuning plugin v0.0.1-theirs >&2\n",
    );
    // There is one build of Node here, so its receipt is made to name an older one.
    await lab.sh("cp", "stat -c '%s-%Y 22.1.0' /opt/keeladm/node/bin/node >/opt/keeladm/installed/node");
    const inodes = async () =>
      (
        await lab.sh(
          "cp",
          "stat -Lc %i /usr/local/sbin/runc /opt/cni/bin/{portmap,tuning} /proc/$(systemctl show -P MainPID keeladm-agent)/exe",
        )
      ).split("\n");
    const before = await inodes();
    write("", { runtime: { version: containerd2 } });
    expect((await planned()).map(({ path }) => path)).toEqual(Object.keys(pinnedReleases));
    await keeladm.ok("apply", "--yes");
    expect((await inodes()).map((inode, index) => inode !== before[index])).toEqual([true, true, false, true]);
    expect(await lab.sh("cp", "ctr version")).toMatch(new RegExp(`Server:\\s+Version: +v?${containerd2}`));
    const app = pod("app");
    app.spec.containers[0].image = `${registry.host}/public/busybox:1`;
    await startPods(kubectl, app);
    await keeladm.ok("plan", "--check");
  });

  test("is no longer keeladm's once someone has replaced it", async () => {
    await lab.sh("cp", "sed -i 's/ .*/ 1.0.0/' /opt/keeladm/installed/runc");
    expect(await planned()).toMatchObject([{ path: "runc", from: "1.0.0" }]);
    await lab.sh("cp", "install /usr/local/sbin/runc /srv/runc && mv /srv/runc /usr/local/sbin/runc");
    expect(await planned()).toEqual([]);
  });
});
