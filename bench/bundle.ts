// Peak memory of making a bundle with a 2 GiB image in it, and of installing a bare host from that.
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { keeladmWith } from "../test/e2e/support/cli.ts";
import { Lab } from "../test/e2e/support/lab.ts";
import { bareImage } from "../test/e2e/support/machine.ts";
import { startRegistry } from "../test/e2e/support/registry.ts";
import { withUsage } from "./measure.ts";
import { builds } from "./release.ts";

const makeImage = `
head -c 2G /dev/urandom >noise && tar --remove-files -cf layer.tar noise
printf '{"architecture":"amd64","os":"linux","rootfs":{"type":"layers","diff_ids":["sha256:%.64s"]}}' "$(sha256sum layer.tar)" >config.json
echo '[{"Config":"config.json","Layers":["layer.tar"]}]' >manifest.json
tar --remove-files -cf image.tar manifest.json config.json layer.tar`;

const results = {};
for (const [build, program] of builds) await bundleAndInstall(build, program);
console.table(results);

async function bundleAndInstall(build, program) {
  const lab = new Lab("bench");
  const at = (name) => join(lab.folder, name);

  async function measure(command, ...flags) {
    const { seconds, peakMiB } = await withUsage((within) =>
      keeladmWith(["-f", lab.file], { within }, program).ok(command, ...flags),
    );
    results[`${command}, ${build}`] = { seconds, peakMiB };
  }

  try {
    const [bare, registry] = [await bareImage("trixie"), await startRegistry({ auth: "none" })];
    const { host, caFile } = registry;
    try {
      execFileSync("sh", ["-ec", makeImage], { cwd: lab.folder });
      await registry.push(`docker-archive:${at("image.tar")}`, "noise:1", "--preserve-digests");
      lab.write({
        controlPlanes: [],
        control: { hosts: ["unused.invalid"] },
        // The lab has no SSH key until its first host boots, and `validate` would say so.
        spec: { ssh: {}, artifacts: { registries: [{ host, caFile }] } },
      });
      await measure("validate");
      await measure(
        "bundle",
        "--from",
        "packages",
        "--os",
        "debian-13",
        "--image",
        `${host}/noise:1`,
        "--out",
        at("bundle.tar"),
      );
    } finally {
      await registry.stop();
    }
    await lab.bootFrom(bare, "cp");
    lab.write({ controlPlanes: ["cp"], spec: { artifacts: { bundles: ["./bundle.tar"] } } });
    await measure("apply");
    await lab.sh("cp", "ctr -n k8s.io images list -q | grep noise");
    console.log(`The bundle has ${(statSync(at("bundle.tar")).size / 2 ** 30).toFixed(2)} GiB.`);
  } finally {
    await lab.close();
  }
}
