import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, delimiter, dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { unpackPackage } from "../../admission/support/debian.ts";
import { newAuthority } from "../../kube/pki.ts";
import { freePorts, startDaemon } from "./bare-api.ts";
import { start, succeeding } from "./cli.ts";
import { condaProgram } from "./conda.ts";
import { cachedFolder, scratchFolder } from "./machine.ts";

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

  const authority = newAuthority(folder);
  const { certFile, keyFile } = authority.issue("registry", "/CN=registry", ["127.0.0.1"]);
  process.env.SSL_CERT_FILE = authority.certFile;
  const [port] = await freePorts(1);
  const http = { addr: `127.0.0.1:${port}`, tls: { certificate: certFile, key: keyFile } };
  writeFileSync(join(folder, "registry.yaml"), JSON.stringify({ version: "0.1", storage: { inmemory: {} }, http }));
  const registry = startDaemon(await registryProgram(), ["serve", join(folder, "registry.yaml")]);
  onTestFinished(registry.stop);
  const oci = `oci://${http.addr}/charts`;
  await expect.poll(() => helm("push", join(folder, `${basename(chart)}-1.0.0.tgz`), oci)).toMatchObject({ status: 0 });
  return { repo: `http://127.0.0.1:${files.address().port}`, oci };
}

async function registryProgram() {
  const folder = await cachedFolder("docker-registry", async (draft) => unpackPackage("docker-registry", draft));
  return join(folder, "usr/bin/docker-registry");
}
