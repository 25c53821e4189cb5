import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get } from "node:http";
import { connect } from "node:http2";
import { text } from "node:stream/consumers";
import { createSecureContext } from "node:tls";

const { clusters, users, serviceAddress } = JSON.parse(readFileSync("/root/load.json", "utf8"));
const decoded = (data) => Buffer.from(data, "base64");
const secureContext = createSecureContext({
  ca: decoded(clusters[0].cluster["certificate-authority-data"]),
  cert: decoded(users[0].user["client-certificate-data"]),
  key: decoded(users[0].user["client-key-data"]),
});
const patience = () => AbortSignal.timeout(30_000);
const open = () => connect("https://127.0.0.1:7445", { secureContext }).on("error", () => {});

// HTTP/2, as Kubernetes' own clients speak it. A server that is stopping says GOAWAY, which closes the session.
async function ask(session, write) {
  const path = "/api/v1/namespaces/default/configmaps/load";
  const headers = write ? { ":method": "PATCH", "content-type": "application/merge-patch+json" } : {};
  const stream = session.request({ ":path": path, ...headers }, { endStream: !write, signal: patience() });
  if (write) stream.end(JSON.stringify({ data: { at: `${performance.now()}` } }));
  // A stream can end with neither a response nor an error.
  let status = "no response";
  const body = await text(stream.on("response", (response) => (status = response[":status"])));
  if (status !== 200) throw new Error(`${status} ${body}`);
}

let kept = open();
const kinds = {
  kept: (write) => ask(kept.closed || kept.destroyed ? (kept = open()) : kept, write),
  new: (write, session = open()) => ask(session, write).finally(() => session.close()),
  service: async () => {
    const [response] = await once(get(`http://${serviceAddress}/`, { agent: false, signal: patience() }), "response");
    if ((await text(response)) !== "hello\n") throw new Error(`${response.statusCode}`);
  },
};

const results = { sent: 0, failures: [] };
const pending = new Set();
const timer = setInterval(() => {
  const turn = results.sent++;
  const write = turn % 10 < 2;
  for (const kind of turn % 2 === 0 ? ["kept", "service"] : ["new"]) {
    const at = new Date().toISOString();
    const request = kinds[kind](write).catch((error) =>
      results.failures.push({ at, kind, write, error: error.message }),
    );
    pending.add(request);
    void request.finally(() => pending.delete(request));
  }
}, 50);

await Promise.race([once(process, "SIGTERM"), once(AbortSignal.timeout(15 * 60_000), "abort")]);
clearInterval(timer);
await Promise.all(pending);
process.stdout.write(JSON.stringify(results), () => process.exit());
