import { existsSync } from "node:fs";
import { join } from "node:path";
import { script } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { shell } from "../clients/host/shell.ts";
import { KeeladmError } from "../errors.ts";
import { packagedRepository } from "../kubeadm/images.ts";
import { memoized } from "../memoized.ts";
import { cached, type Builder } from "./cache.ts";
import { fromCondaForge } from "./conda-forge.ts";
import { hostingImage } from "./hosting-images.ts";
import { parseImageName } from "./image-name.ts";
import { aptOption } from "./os-packages.ts";
import type { PackagedKubernetes } from "./packaged-kubernetes.ts";
import { nameOf, nodeRecipe, rootImage } from "./root-file-system.ts";
import packText from "./scripts/pack-runtime.sh";
import { nodePrograms, type Origin } from "./source.ts";

// Debian 13's runc and Node need the libraries of that release. These run on Debian 12 too.
const [runcSuite, nodePackage] = ["bookworm", "nodejs==24.16.0"];

const packScript = shell(packText, { runc_suite: runcSuite });

/** The runtime, in the layout of its projects' releases. */
function packagedRuntime(builder: Builder): Promise<string> {
  return cached(builder, `runtime-${nameOf(nodeRecipe)}-${runcSuite}-${nodePackage}`, async (draft) => {
    builder.report("packing containerd, runc, the CNI plugins and Node from packages (once)");
    const { root } = await rootImage(builder, nodeRecipe);
    const prefix = await fromCondaForge(builder.machine, join(draft, "download"), [nodePackage]);
    await run(builder.machine, script(packScript, draft, root, prefix, await aptOption(builder.machine, draft)));
  });
}

/** What is built from Debian's and conda-forge's packages, for this machine's architecture. */
export function packagedOrigin(builder: Builder, { programs, images, names }: PackagedKubernetes): Origin {
  const runtime = memoized<void, Promise<string>>(() => packagedRuntime(builder));
  return {
    packagedImages: names,
    file: async (name) => join(nodePrograms.some((program) => program === name) ? programs : await runtime(), name),
    etcdutl: async () => join((await rootImage(builder, nodeRecipe)).root, "usr/bin/etcdutl"),
    async image(name) {
      const { host, repository } = parseImageName(name);
      const path = join(images, `${repository === "pause" ? "catatonit" : repository}.tar`);
      if (host === packagedRepository && existsSync(path)) return path;
      const other = hostingImage(builder, name, async () => join(await runtime(), "node"));
      if (other) return other;
      throw new KeeladmError(`${name} is not among the images that are built from packages`);
    },
  };
}
