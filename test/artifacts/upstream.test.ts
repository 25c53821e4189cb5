import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { downloadsIn } from "../../src/artifacts/download.ts";
import { checksumIn, releaseFile, upstream } from "../../src/artifacts/upstream.ts";
import { sha256 } from "../../src/clients/host/files.ts";
import { temporaryFolder } from "../temporary-folder.ts";
import { newDownloader, serve } from "./server.ts";

test.each([
  ["kubelet", "dl.k8s.io/release/v1.34.3/bin/linux/arm64/", "kubelet", "kubelet.sha256"],
  [
    "containerd",
    "github.com/containerd/containerd/releases/download/v2.3.4/",
    "containerd-static-2.3.4-linux-arm64.tar.gz",
    "containerd-static-2.3.4-linux-arm64.tar.gz.sha256sum",
  ],
  ["runc", "github.com/opencontainers/runc/releases/download/v1.4.3/", "runc.arm64", "runc.sha256sum"],
  [
    "cni-plugins",
    "github.com/containernetworking/plugins/releases/download/v1.9.1/",
    "cni-plugins-linux-arm64-v1.9.1.tgz",
    "cni-plugins-linux-arm64-v1.9.1.tgz.sha256",
  ],
  ["node", "nodejs.org/dist/v24.16.0/", "node-v24.16.0-linux-arm64.tar.gz", "SHASUMS256.txt"],
])("%s is where its project publishes it", (name, folder, file, checksums) => {
  expect(releaseFile(name, { version: "1.34.3", architecture: "arm64" })).toEqual({
    url: `https://${folder}${file}`,
    checksumUrl: `https://${folder}${checksums}`,
  });
});

test("Node calls amd64 x64", () => {
  expect(releaseFile("node", { version: "1.34.3", architecture: "amd64" }).url).toMatch(/linux-x64\.tar\.gz$/);
});

const [right, other] = ["a", "b"].map((digit) => digit.repeat(64));

test.each([
  [right, right],
  [`${right}\r\n`, right],
  [`${other}  runc.amd64.asc\n${right} *runc.amd64\n`, right],
  [`-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n${right}  runc.amd64\n-----BEGIN PGP SIGNATURE-----\n`, right],
  [`${other}  runc.arm64\n`, undefined],
  ["<html>Please log in</html>", undefined],
])("the checksum in %j", (text, expected) => {
  expect(checksumIn(text, "runc.amd64")).toBe(expected);
});

describe("a download", () => {
  const program = "a program ".repeat(10_000);

  /** `answer` is given the number of the try. */
  async function mirrorThat(answer) {
    let tries = 0;
    const { url: mirror, asked } = await serve(({ url }, response) =>
      url.endsWith(".sha256") ? response.end(sha256(program)) : answer(response, ++tries),
    );
    const downloader = newDownloader();
    const get = () =>
      upstream(downloader, { version: "1.34.3", architecture: "amd64", mirror }, { registries: [] }).file("kubeadm");
    return { get, asked, cached: () => readdirSync(downloadsIn(downloader.home)) };
  }

  test("is tried again after an overloaded server, a broken connection and wrong bytes", async () => {
    const { get } = await mirrorThat((response, tries) => {
      if (tries === 1) return response.writeHead(503).end();
      if (tries === 2)
        return response.writeHead(200, { "content-length": program.length }).write("a pro", () => response.destroy());
      return response.end(tries === 3 ? "another" : program);
    });
    expect(readFileSync(await get(), "utf8")).toBe(program);
  });

  test("is cached, and a cached file that was cut short is not used", async () => {
    const { get, asked } = await mirrorThat((response) => response.end(program));
    const path = await get();
    await get();
    expect(asked).toHaveLength(2);
    truncateSync(path, 10);
    expect(readFileSync(await get(), "utf8")).toBe(program);
  });

  test("that never has the right checksum leaves nothing behind", async () => {
    const { get, cached } = await mirrorThat((response) => response.end("another"));
    await expect(get()).rejects.toThrow(`should be ${sha256(program)}`);
    expect(cached()).toEqual([]);
  });

  test("that is not there is asked for once", async () => {
    const { get, asked } = await mirrorThat((response) => response.writeHead(404).end());
    await expect(get()).rejects.toThrow(/amd64\/kubeadm: the server answers 404/);
    expect(asked).toHaveLength(2);
  });
});

test("etcdutl comes out of the release of etcd that is asked for", async () => {
  const [folder, name] = [temporaryFolder(), "etcd-v3.6.5-linux-arm64"];
  mkdirSync(join(folder, name));
  for (const program of ["etcd", "etcdutl"]) writeFileSync(join(folder, name, program), `this is ${program}`);
  const archive = execFileSync("tar", ["-C", folder, "-cz", name]);
  const files = {
    [`/github.com/etcd-io/etcd/releases/download/v3.6.5/${name}.tar.gz`]: archive,
    "/github.com/etcd-io/etcd/releases/download/v3.6.5/SHA256SUMS": `${other}  etcd-v3.6.5-linux-amd64.tar.gz\n${sha256(archive)}  ${name}.tar.gz\n`,
  };
  const { url: mirror } = await serve(({ url }, response) =>
    response.writeHead(url in files ? 200 : 404).end(files[url]),
  );
  const origin = upstream(newDownloader(), { version: "1.34.3", architecture: "arm64", mirror }, { registries: [] });
  expect(readFileSync(await origin.etcdutl("3.6.5"), "utf8")).toBe("this is etcdutl");
});
