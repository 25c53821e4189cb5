import { readdirSync } from "node:fs";

/** What `npm test` runs. With the build, these must fit in ten minutes on two cores. */
export const quickPieces = ["unit", "essentials", "addon-safety", "render", "upstream-fields", "hosted-parts"];

/** The unit tests are one piece, and so is each file of test/e2e, by its name. */
export function allPieces(folder = "test/e2e") {
  const files = readdirSync(folder, { recursive: true }).filter((path) => path.endsWith(".test.ts"));
  return ["unit", ...files.map((path) => path.slice(0, -".test.ts".length)).sort((a, b) => a.localeCompare(b))];
}

/** `lacks` says why this machine has no `root` or no `micromamba`. With no `args`, nothing of the piece can run. */
export function planPiece(name, lacks) {
  if (name === "unit") {
    const args = ["--project", "unit"];
    if (!lacks.root) return { args };
    return {
      args: [...args, "--tags-filter", "!root"],
      leftOut: `its tests that are tagged root, since ${lacks.root}`,
    };
  }
  const reasons = [lacks.root, lacks.micromamba].filter(Boolean);
  if (reasons.length > 0) return { leftOut: `every test, since ${reasons.join(", and ")}` };
  return { args: ["--project", "e2e", `test/e2e/${name}.test.ts`], sealed: true };
}
