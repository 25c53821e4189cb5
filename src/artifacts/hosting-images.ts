// The two images that hosting a control plane takes beyond Kubernetes' own. Few clusters need them, so no local host starts with them.
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { script } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { packagedNodeImage } from "../kubeadm/hosted/images.ts";
import { packagedRepository } from "../kubeadm/images.ts";
import { cached, type Builder } from "./cache.ts";
import { fromCondaForge } from "./conda-forge.ts";
import { writeImageArchive } from "./image-archive.ts";
import { nameOf, nodeRecipe, rootImage } from "./root-file-system.ts";
import layerScript from "./scripts/make-image-layer.sh";

const traefikVersion = "3.7.1";

export const traefikImages = {
  packaged: `${packagedRepository}/traefik:v${traefikVersion}`,
  released: `docker.io/library/traefik:v${traefikVersion}`,
} as const;

/** `prepare` may put files into the layer, and returns the path of the image's program. */
async function imageOf(
  builder: Builder,
  name: string,
  prepare: (work: string, layer: string) => Promise<string>,
): Promise<string> {
  const { machine, report } = builder;
  const folder = await cached(
    builder,
    `image-${name.replace(/.*\//, "").replace(":", "-")}-${nameOf(nodeRecipe)}`,
    async (draft) => {
      report(`building ${name} from packages (once)`);
      const [work, { root }] = [join(draft, "work"), await rootImage(builder, nodeRecipe)];
      const layer = join(work, "layer");
      await mkdir(join(layer, "usr/local"), { recursive: true, mode: 0o755 });
      await run(machine, ["unshare", "--mount", ...script(layerScript, root, layer, await prepare(work, layer))]);
      // Its pods run as no user of the image's.
      await run(machine, ["chmod", "-R", "a+rX", layer]);
      await writeImageArchive(machine, { names: [name], root: layer }, join(draft, "image.tar"));
      await rm(work, { recursive: true });
    },
  );
  return join(folder, "image.tar");
}

/** The path of its archive, or `undefined` for any other image. `nodeArchive` gives Node, laid out as its releases are. */
export function hostingImage(
  builder: Builder,
  name: string,
  nodeArchive: () => Promise<string>,
): Promise<string> | undefined {
  const { machine } = builder;
  if (name === traefikImages.packaged)
    return imageOf(builder, name, async (work) =>
      join(await fromCondaForge(machine, work, [`traefik==${traefikVersion}`], ["--no-deps"]), "bin/traefik"),
    );
  if (name !== packagedNodeImage) return undefined;
  return imageOf(builder, name, async (work, layer) => {
    await run(machine, ["tar", "-C", work, "-xzf", await nodeArchive()]);
    await run(machine, ["mv", join(work, "node/lib"), join(layer, "usr/local/")]);
    return join(work, "node/bin/node");
  });
}
