// What the operator's machine sends to install bare hosts, which reach no source, from a bundle.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { memoized } from "../src/memoized.ts";
import { keeladmWith } from "../test/e2e/support/cli.ts";
import { Lab } from "../test/e2e/support/lab.ts";
import { bareImage, scratchFolder, version } from "../test/e2e/support/machine.ts";
import { withUsage } from "./measure.ts";

const bundle = memoized(async () => {
  const path = join(scratchFolder(), "bundle.tar");
  const flags = ["--kubernetes-version", version, "--from", "packages", "--os", "debian-13", "--out", path];
  await keeladmWith().ok("bundle", ...flags);
  return path;
});

/** By the kernel's count. This network namespace has only loopback and the link to the hosts. */
function sentMiB() {
  const links = readFileSync("/proc/self/net/dev", "utf8").split("\n").slice(2, -1);
  const rows = links.map((line) => line.trim().split(/[: ]+/)).filter(([name]) => name !== "lo");
  return rows.reduce((sum, row) => sum + Number(row[9]), 0) / 2 ** 20;
}

export async function installBare(shape, flags = []) {
  // Gathering packages mounts and unmounts much, and is not done beside running hosts.
  const [path, image, lab] = [await bundle(), await bareImage("trixie"), new Lab("bench")];
  try {
    await lab.bootFrom(image, ...shape.controlPlanes, ...shape.workers);
    lab.write({ ...shape, spec: { artifacts: { bundles: [path] } } });
    const before = sentMiB();
    const { seconds, peakMiB } = await withUsage((within) =>
      keeladmWith(["-f", lab.file], { within }).ok("apply", ...flags),
    );
    return { sentMiB: sentMiB() - before, seconds, peakMiB };
  } finally {
    await lab.close();
  }
}
