// The library's declarations, as one file of what it exports. The compiler's own files also describe the internals, and
// those name packages that are bundled, which a user's compiler cannot find.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { ConsoleMessageId, Extractor, ExtractorConfig } from "@microsoft/api-extractor";

export function buildTypes(folder) {
  const parts = resolve(folder, "types");
  execFileSync(join("node_modules", ".bin", "tsc"), ["--outDir", parts], { stdio: "inherit" });
  const config = ExtractorConfig.prepare({
    packageJsonFullPath: resolve("package.json"),
    configObject: {
      projectFolder: resolve(),
      mainEntryPointFilePath: join(parts, "index.d.ts"),
      compiler: { tsconfigFilePath: resolve("tsconfig.json") },
      dtsRollup: { enabled: true, untrimmedFilePath: resolve(folder, "index.d.ts") },
      newlineKind: "lf",
    },
  });
  const messageCallback = (message) => (message.handled = message.messageId === ConsoleMessageId.Preamble);
  if (!Extractor.invoke(config, { messageCallback }).succeeded) throw new Error("the declarations could not be joined");
  rmSync(parts, { recursive: true });
}
