import { dirname, join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { writeImageArchive } from "../../src/artifacts/image-archive.ts";
import { script } from "../../src/clients/host/host.ts";
import { run } from "../../src/clients/host/run.ts";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { kubectlFor } from "./support/cli.ts";
import { importImage } from "./support/clock-image.ts";
import { condaProgram } from "./support/conda.ts";
import { Lab } from "./support/lab.ts";
import { packages, previousVersion, scratchFolder } from "./support/machine.ts";
import { restartsDuring } from "./support/workloads.ts";

// Debian's etcd beside the line before it, which conda-forge has. OTHER_ETCD names another program, older or newer.
const lab = new Lab("etcd-versions", previousVersion);
const { keeladm } = lab;
afterAll(() => lab.close());

const swapProgram = `
tar -xOf "$1/etcd.tar" layer.tar | tar -x -C "$2"
install "$3" "$2/usr/local/bin/etcd"
"$3" --version`;

test("a newer etcd is undone only until it has opened the data, and never goes back after that", async () => {
  const { images, names } = await packages(previousVersion);
  const [root, other] = [scratchFolder(), process.env.OTHER_ETCD ?? (await condaProgram("etcd", "3.4.16"))];
  const [, version] = /Version: (\S+)/.exec(await run(thisMachine(), script(swapProgram, images, root, other)));
  const archive = join(dirname(root), "other-etcd.tar");
  await writeImageArchive(thisMachine(), { names: [`${names.repository}/etcd:${version}-0`], root }, archive);
  const [older, newer] = [names.etcdTag, `${version}-0`].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const write = (imageTag, extraArgs = {}, etcdArgs = {}) =>
    lab.write({
      controlPlanes: ["cp1"],
      spec: {
        kubernetes: { apiServer: { extraArgs }, etcd: { extraArgs: etcdArgs } },
        kubeadm: { clusterConfiguration: { etcd: { local: { imageTag } } } },
      },
    });
  const running = () => lab.sh("cp1", "curl -s http://127.0.0.1:2381/metrics | grep '^etcd_server_version'");

  await lab.boot("cp1");
  await importImage("etcd-versions", archive);
  write(older);
  await keeladm.ok("apply");
  const kubectl = await kubectlFor(keeladm);
  await kubectl.ok("create", "configmap", "kept");
  expect(await running()).toContain(older.replace("-0", ""));

  write(newer, {}, { "no-such-flag": "1" });
  expect((await keeladm.attempt("apply", "--yes")).stderr).toContain(
    "Its old configuration is back and running. Correct",
  );
  expect(await running()).toContain(older.replace("-0", ""));

  write(newer, { "no-such-flag": "1" });
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("but for etcd, whose new version has opened the data"),
  });
  expect(await running()).toContain(newer.replace("-0", ""));
  await kubectl.ok("get", "configmap", "kept");

  const restarts = await restartsDuring(lab, ["cp1"], async () => {
    // The node's record still has the older one, so only its manifest can tell.
    write(older, {}, { "log-level": "warn" });
    expect((await keeladm.attempt("apply", "--yes")).stderr).toContain("etcd cannot go down a minor version");
    write(newer);
    await keeladm.ok("apply", "--yes");
    write(older);
    expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
      status: 4,
      stderr: expect.stringContaining("never down"),
    });
  });
  expect(restarts.cp1).not.toContain("etcd");
});
