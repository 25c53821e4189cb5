import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { request } from "node:http";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { keepTunnels } from "../../src/agent/tunnel/agent-side.ts";
import { routesTo, Tunnel } from "../../src/agent/tunnel/pod-side.ts";
import { splice } from "../../src/agent/tunnel/protocol.ts";
import { newAuthority } from "../clients/kube/pki.ts";

const folders = [0, 1].map(() => mkdtempSync(join(tmpdir(), "keeladm-tunnel-")));
const [authority, stranger] = folders.map(newAuthority);
const serving = { ...authority.issue("api", "/CN=api", ["tunnel.team.example"]), ca: authority.cert };
const node = (name, more = {}) => ({ name, addresses: [], podCIDRs: [], isReady: true, ...more });
const eventually = (check) => vi.waitFor(check, { timeout: 60_000 });

afterAll(() => folders.forEach((folder) => rmSync(folder, { recursive: true })));

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

const echo = () =>
  listening(createServer({ allowHalfOpen: true }, (socket) => socket.on("error", () => {}).pipe(socket)));

async function startReplica(replica, { replicas = 1, nodes = [node("w1")], apiPort = 1 } = {}) {
  const logged = [];
  const tunnel = new Tunnel({ replica, replicas, apiPort, nodes: () => nodes }, serving, (line) => logged.push(line));
  const [port, egressPort] = [await listening(tunnel.entrance), await listening(tunnel.egress)];
  /** As the API server's egress selector asks. */
  async function dial(target) {
    const asking = request({ host: "127.0.0.1", port: egressPort, method: "CONNECT", path: `127.0.0.1:${target}` });
    const [{ statusCode, statusMessage }, socket] = await once(asking.end(), "connect");
    if (statusCode !== 200) throw new Error(`${statusCode} ${statusMessage}`);
    return Object.assign(socket, { allowHalfOpen: true });
  }
  return { tunnel, port, logged, dial };
}

function startAgent(port, { subject = "/O=system:nodes/CN=system:node:w1", issuer = authority } = {}) {
  const [stop, logged, { cert, key }] = [new AbortController(), [], issuer.issue("node", subject)];
  const settings = {
    gateway: () => ({ host: "127.0.0.1", port, serverName: "team.example" }),
    credentials: async () => ({ cert, key, ca: authority.cert }),
  };
  const running = keepTunnels(settings, stop.signal, (line) => logged.push(line));
  onTestFinished(() => (stop.abort(), running));
  return logged;
}

/** Takes the ports in turn, as a gateway does its backends. */
function startGateway(ports) {
  let turn = 0;
  return listening(createServer((socket) => splice(socket, connect(ports[turn++ % ports.length], "127.0.0.1"))));
}

const echoed = async (replica, port) => text((await replica.dial(port)).end("hello"));

test("connections carry every byte both ways at once, and each side's end", async () => {
  const [replica, port] = [await startReplica("api-0"), await echo()];
  startAgent(replica.port);
  const sent = [0, 1, 3_000_000, 9_000_000].map((size) => randomBytes(size));
  const received = await Promise.all(sent.map(async (bytes) => buffer((await replica.dial(port)).end(bytes))));
  expect(received.map((bytes, index) => bytes.equals(sent[index]))).toEqual([true, true, true, true]);
});

test("the API server is told why a node could not connect, and that there is no node", async () => {
  const replica = await startReplica("api-0");
  startAgent(replica.port);
  await expect(replica.dial(1)).rejects.toThrow(/^502 .*ECONNREFUSED/);
  await expect((await startReplica("api-1", { nodes: [] })).dial(1)).rejects.toThrow("502 the cluster has no node");
});

test("an agent finds every replica behind one address, and the successor of one that leaves", async () => {
  const [first, second, third] = await Promise.all(["a", "b", "c"].map((name) => startReplica(name, { replicas: 2 })));
  const [ports, port] = [[first.port, first.port, second.port], await echo()];
  const logged = startAgent(await startGateway(ports));
  await eventually(() => expect(logged).toHaveLength(2));
  const kept = await first.dial(port);
  ports.splice(0, 2, third.port);
  first.tunnel.leave();
  await eventually(() => expect(logged).toContain("the tunnel to c is open"));
  expect([await echoed(second, port), await echoed(third, port), await text(kept.end("hello"))]).toEqual([
    "hello",
    "hello",
    "hello",
  ]);
});

test.each([
  ["another cluster's node", { issuer: stranger }],
  ["a user", { subject: "/O=system:masters/CN=ada" }],
  ["a node's name without its group", { subject: "/CN=system:node:w1" }],
])("%s opens no tunnel", async (_, certificate) => {
  const replica = await startReplica("api-0");
  const logged = startAgent(replica.port, certificate);
  await eventually(() => expect(logged).toEqual([expect.stringContaining("cannot open the tunnel")]));
  expect(replica.logged).toEqual([]);
});

test("a balancer's connection is unwrapped, and goes to the API server", async () => {
  const { port } = await startReplica("api-0", { apiPort: await echo() });
  const socket = connectTls({ host: "127.0.0.1", port, servername: "tunnel.team.example", ca: authority.cert });
  socket.write("hello");
  expect(String(await once(socket, "data"))).toBe("hello");
  socket.destroy();
});

test("an address is dialled through its own node, then through those that are Ready, and never through one that is gone", () => {
  const nodes = [
    node("down", { isReady: false }),
    node("other"),
    node("own", { addresses: ["192.0.2.1"], podCIDRs: ["10.244.1.0/24"] }),
  ];
  for (const host of ["192.0.2.1", "10.244.1.7"]) expect(routesTo(host, nodes)).toEqual(["own", "other", "down"]);
  expect(routesTo("hooks.example.com", nodes).at(-1)).toBe("down");
  expect(routesTo("192.0.2.1", nodes.slice(1, 2))).toEqual(["other"]);
});
