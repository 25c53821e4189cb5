// Runs on a control plane, and writes this many random values of 64 KiB to its etcd. They lie outside /registry, so that the API
// server keeps no copy, and are small since etcd keeps its last 5,000 writes in memory.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent, request } from "node:https";

const read = (name) => readFileSync(`/etc/kubernetes/pki/etcd/${name}`);
const [ca, cert, key] = ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"].map(read);
const agent = new Agent({ ca, cert, key, keepAlive: true });
let left = Number(process.argv[2]);

async function write() {
  while (left > 0) {
    const body = JSON.stringify({ key: btoa(`/noise/${left--}`), value: randomBytes(65_536).toString("base64") });
    const asking = request("https://127.0.0.1:2379/v3/kv/put", { method: "POST", agent }).end(body);
    const [response] = await once(asking, "response");
    if (response.resume().statusCode !== 200) throw new Error(`etcd answered ${response.statusCode}`);
  }
}

await Promise.all(Array.from({ length: 16 }, write));
agent.destroy();
