import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { buildNative } from "./build-native.mjs";

rmSync("dist", { recursive: true, force: true });
execFileSync(join("node_modules", ".bin", "tsc"), { stdio: "inherit" });

const common = {
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20",
  loader: { ".sh": "text" },
};
const inChunks = { splitting: true, chunkNames: "chunks/[name]-[hash]" };

// The library imports its dependencies, so that its users can audit and update them.
await build({
  ...common,
  ...inChunks,
  entryPoints: ["src/index.ts"],
  outdir: "dist",
  packages: "external",
  sourcemap: true,
});

// The programs hold theirs: the agents run where nothing is installed, and the command line starts in a third of the time.
// Some of what goes into them is CommonJS, and needs the two names in the banner.
const options = {
  ...common,
  minifySyntax: true,
  minifyWhitespace: true,
  metafile: true,
  mainFields: ["module", "main"],
  banner: {
    js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url), __filename = import.meta.filename;',
  },
};
const results = await Promise.all([
  build({ ...options, ...inChunks, entryPoints: ["src/cli/keeladm.ts"], outdir: "dist/cli" }),
  build({ ...options, entryPoints: ["src/cli/agent-main.ts"], outfile: "dist/agent.mjs" }),
  build({ ...options, entryPoints: ["src/cli/backups-main.ts"], outfile: "dist/backups.mjs" }),
  build({ ...options, entryPoints: ["src/cli/sidecar-main.ts"], outfile: "dist/sidecar.mjs" }),
  // It must fit in a ConfigMap.
  build({ ...options, minifyIdentifiers: true, entryPoints: ["src/cli/upkeep-main.ts"], outfile: "dist/upkeep.mjs" }),
  build({ ...options, entryPoints: ["src/cli/webhook-main.ts"], outfile: "dist/faketime/webhook.mjs" }),
]);
const define = { NODE_AGENT_SOURCE: JSON.stringify(readFileSync("dist/agent.mjs", "utf8")) };
results.push(
  await build({ ...options, define, entryPoints: ["src/cli/pool-agent-main.ts"], outfile: "dist/pool-agent.mjs" }),
);
buildNative("dist/faketime");
copyFileSync("scripts/askpass", "dist/askpass");
for (const program of ["dist/cli/keeladm.js", "dist/askpass"]) chmodSync(program, 0o755);

const inputs = results.flatMap(({ metafile }) => Object.keys(metafile.inputs));
const bundled = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
const notices = [...bundled]
  .sort((a, b) => a.localeCompare(b))
  .map((folder) => {
    const read = (name) => readFileSync(join(folder, name), "utf8");
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    // A package with no such file has its notice at the end of its README.
    const licence = file ? read(file) : /^## License\n+([^]*)/m.exec(read("README.md"))[1];
    return `${folder.replace(/.*node_modules\//, "")}\n\n${licence}`;
  });
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", notices.join(`\n${"-".repeat(80)}\n\n`));
