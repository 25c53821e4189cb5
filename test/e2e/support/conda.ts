import { rmSync } from "node:fs";
import { join } from "node:path";
import { run } from "../../../src/clients/host/run.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { cachedFolder } from "./machine.ts";

/** The path of one program from a conda-forge package, which is fetched once. */
export async function condaProgram(name, version, program = name) {
  const folder = await cachedFolder(`${program}-${version}`, async (draft) => {
    const download = join(draft, "download");
    await run(thisMachine(), [
      ..."micromamba create --yes --quiet --no-deps --override-channels --channel=conda-forge".split(" "),
      `--root-prefix=${download}`,
      `--prefix=${download}/environment`,
      `${name}==${version}`,
    ]);
    await run(thisMachine(), ["install", join(download, "environment/bin", program), draft]);
    rmSync(download, { recursive: true });
  });
  return join(folder, program);
}
