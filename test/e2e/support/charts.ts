import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, delimiter, dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { start, succeeding } from "./cli.ts";
import { condaProgram } from "./conda.ts";
import { scratchFolder } from "./machine.ts";
import { startRegistry } from "./registry.ts";

/** Puts real Helm on this process's path, and on that of what it starts. */
export async function useHelm() {
  process.env.PATH = `${dirname(await condaProgram("kubernetes-helm", "4.2.0", "helm"))}${delimiter}${process.env.PATH}`;
  for (const name of ["CACHE", "CONFIG", "DATA"]) process.env[`HELM_${name}_HOME`] = scratchFolder();
}

const helm = (...args) => succeeding(start("helm", args).done);

/** A chart of one object, whose JSON may hold template actions. */
export function writeChart(folder, object) {
  mkdirSync(join(folder, "templates"), { recursive: true });
  writeFileSync(join(folder, "Chart.yaml"), `{apiVersion: v2, name: ${basename(folder)}, version: 1.0.0}`);
  writeFileSync(join(folder, "templates/object.yaml"), JSON.stringify(object));
}

/** Serves a chart from a repository and from a real OCI registry, on loopback, until the test ends. */
export async function publishChart(chart) {
  const folder = scratchFolder();
  await helm("package", chart, "--destination", folder);
  await helm("repo", "index", folder);
  const files = createServer(({ url }, response) => response.end(readFileSync(join(folder, basename(url)))));
  await once(files.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void files.close());

  const registry = await startRegistry({ auth: "none" });
  onTestFinished(registry.stop);
  process.env.SSL_CERT_FILE = registry.caFile;
  const oci = `oci://${registry.host}/charts`;
  await helm("push", join(folder, `${basename(chart)}-1.0.0.tgz`), oci);
  return { repo: `http://127.0.0.1:${files.address().port}`, oci };
}
