import { createWriteStream, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { Bucket } from "../../../src/clients/s3/bucket.ts";
import { messageOf } from "../../../src/errors.ts";
import { waitUntilClear } from "../../../src/wait.ts";
import { newAuthority } from "../../clients/kube/pki.ts";
import { freePorts, startDaemon } from "./bare-api.ts";
import { condaProgram } from "./conda.ts";
import { never, scratchFolder } from "./machine.ts";

export const storeKeys = { accessKey: "KEELADMTESTACCESS", secretKey: "s3cr3t/with+odd=$signs" };

/**
 * SeaweedFS as an S3 server under a private CA, with the bucket `backups`. Only its S3 ports are at `address`: for `Lab` hosts,
 * give `lab.onSegment(254)` once one has booted. `s3` is for the cluster file's `backups`. Call `stop` when done.
 */
export async function startStore({ address = "127.0.0.1", prefix = "clusters/" } = {}) {
  if (!process.env.KEELADM_TEST_RUN) throw new Error("a store needs the network namespace of the tests in test/e2e");
  const [program, folder] = [await condaProgram("seaweedfs", "4.18", "weed"), scratchFolder()];
  const at = (name) => join(folder, name);
  const authority = newAuthority(folder);
  const certificate = authority.issue("store", "/CN=store", [address, "store.example"]);
  const actions = ["Admin", "Read", "Write", "List"];
  writeFileSync(at("s3.json"), JSON.stringify({ identities: [{ name: "test", credentials: [storeKeys], actions }] }));
  for (const [name, key] of Object.entries(storeKeys)) writeFileSync(at(name), `${key}\n`);
  mkdirSync(at("data"));

  const parts = ["master", "volume", "filer", "s3"];
  const names = parts.flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
  const free = await freePorts(names.length + 1);
  const ports = Object.fromEntries([...names, "s3.port.https"].map((name, index) => [name, free[index]]));
  const flags = {
    ...ports,
    dir: at("data"),
    ip: "127.0.0.1",
    "master.telemetry": false,
    "master.peers": "none",
    "master.volumeSizeLimitMB": 4096,
    "volume.max": 64,
    "filer.localSocket": "filer.sock",
    s3: true,
    "s3.ip.bind": address,
    "s3.port.iceberg": 0,
    "s3.localSocket": "s3.sock",
    "s3.config": at("s3.json"),
    "s3.cert.file": certificate.certFile,
    "s3.key.file": certificate.keyFile,
  };
  const place = { endpoint: `https://${address}:${ports["s3.port.https"]}`, bucket: "backups", region: "us-east-1" };
  const access = { ...place, ...storeKeys, ca: authority.cert };
  // What is asked of the filer goes past both S3 and keeladm's client.
  const filer = (path, options?) => fetch(`http://127.0.0.1:${ports["filer.port"]}/buckets/backups/${path}`, options);
  let daemon;

  async function stop() {
    await daemon?.stop();
    // No flag moves these.
    for (const part of parts) rmSync(`/tmp/seaweedfs-${part}-grpc-${ports[`${part}.port.grpc`]}.sock`, { force: true });
  }

  /** Starts it again, with what it held. If it is `full`, it takes its disk for that. */
  async function start({ full = false } = {}) {
    await stop();
    const all = Object.entries({ ...flags, "volume.minFreeSpace": full ? "100TiB" : "1MiB" });
    daemon = startDaemon(program, ["server", ...all.map(([name, value]) => `-${name}=${value}`)], { cwd: folder });
    const obstacle = async () => {
      await filer("", { method: "POST" });
      await new Bucket(access, never).list("");
      const { Topology } = await (await fetch(`http://127.0.0.1:${ports["master.port"]}/dir/status`)).json();
      return Topology.Max > 0 ? undefined : "it has no volume server";
    };
    const waiting = waitUntilClear(() => obstacle().catch(messageOf), {
      what: "SeaweedFS",
      seconds: 90,
      signal: never,
    });
    await Promise.race([waiting, daemon.ended]);
  }
  await start();

  const secrets = { accessKey: { fromFile: at("accessKey") }, secretKey: { fromFile: at("secretKey") } };
  return {
    s3: { ...place, prefix, ...secrets, caFile: authority.certFile },
    access,
    plainEndpoint: `http://${address}:${ports["s3.port"]}`,
    start,
    stop,
    /** The names of the objects under a prefix, in order. */
    async objects(under = prefix) {
      const answer = await filer(`${encodeURI(under)}?limit=10000`, { headers: { accept: "application/json" } });
      const entries = answer.status === 404 ? [] : ((await answer.json()).Entries ?? []);
      return entries.map(({ FullPath }) => FullPath.split("/").at(-1));
    },
    /** Returns the path of a copy. */
    async download(name, under = prefix) {
      const path = join(scratchFolder(), name);
      await pipeline((await filer(encodeURI(under + name))).body, createWriteStream(path));
      return path;
    },
  };
}
