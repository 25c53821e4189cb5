import { once } from "node:events";
import { createReadStream, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { basename, dirname, join } from "node:path";
import { writePackageRepository } from "../../../src/artifacts/os-packages.ts";
import { packagedOrigin } from "../../../src/artifacts/packaged-origin.ts";
import { nodePrograms, ownArchitecture, runtimeParts } from "../../../src/artifacts/source.ts";
import { releaseFile } from "../../../src/artifacts/upstream.ts";
import { sha256Of } from "../../../src/clients/host/files.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { dialectOf } from "../../../src/kubeadm/dialect.ts";
import { listImages } from "../../../src/resources/runtime/images.ts";
import { builder, cachedFolder, packages, scratchFolder } from "./machine.ts";

/** Lays out what was built from packages as upstream lays out its releases, and Debian 12's packages under `debian-12/`. */
export async function mirrorFolder(...versions) {
  const folder = scratchFolder();
  for (const version of versions) {
    const origin = packagedOrigin(builder(), await packages(version));
    for (const name of [...nodePrograms, ...runtimeParts]) {
      const { url: path, checksumUrl } = releaseFile(name, { version, architecture: ownArchitecture, mirror: folder });
      if (existsSync(path)) continue;
      const source = await origin.file(name);
      mkdirSync(dirname(path), { recursive: true });
      symlinkSync(source, path);
      writeFileSync(checksumUrl, `${await sha256Of(createReadStream(source))}  ${basename(path)}\n`);
    }
  }
  const apt = await cachedFolder("apt-debian-12", (draft) =>
    writePackageRepository(thisMachine(), "debian-12", ownArchitecture, draft),
  );
  symlinkSync(join(apt, "debian-12"), join(folder, "debian-12"));
  return folder;
}

/** Pushes the images that were built from packages, under the tags that kubeadm asks for. */
export async function pushKubernetes(registry, path, version) {
  const { programs, images } = await packages(version);
  const { apiVersion } = dialectOf(version);
  const configuration = {
    apiVersion,
    kind: "ClusterConfiguration",
    kubernetesVersion: version,
    imageRepository: "any.example",
  };
  for (const name of (await listImages(thisMachine(), join(programs, "kubeadm"), configuration)).map((each) =>
    basename(each),
  )) {
    const archive = join(images, `${name.split(":")[0].replace("pause", "catatonit")}.tar`);
    await registry.push(`docker-archive:${archive}`, `${path}/${name}`);
  }
}

/**
 * Serves a folder, both directly and as a proxy for any host name. As a proxy it also tunnels to `address`, and nowhere
 * else. `requests` has who asked for what.
 */
export async function serveMirror(folder, address) {
  const requests = [];
  const server = createServer(({ url, socket, headers }, response) => {
    requests.push({ from: socket.remoteAddress, url, login: headers["proxy-authorization"] });
    const path = join(folder, new URL(url, "http://any").pathname);
    if (existsSync(path)) createReadStream(path).pipe(response);
    else response.writeHead(404).end();
  }).on("connect", ({ url }, client) => {
    requests.push({ from: client.remoteAddress, url });
    const [host, port] = url.split(":");
    if (host !== address) return client.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    const target = connect(Number(port), host, () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
    for (const socket of [client, target]) socket.on("error", () => socket.destroy());
    return client.pipe(target).pipe(client);
  });
  await once(server.listen(0, address), "listening");
  return { host: `${address}:${server.address().port}`, requests, stop: () => server.close().closeAllConnections() };
}
