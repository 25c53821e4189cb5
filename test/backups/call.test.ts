import { once } from "node:events";
import { createServer } from "node:https";
import { expect, onTestFinished, test } from "vitest";
import { callersIn, callFrom } from "../../src/agent/answer-call.ts";
import { callAnnotation } from "../../src/node/call.ts";
import { encodeRecordOnOneLine } from "../../src/stored.ts";
import { newAuthority } from "../clients/kube/pki.ts";
import { temporaryFolder } from "../temporary-folder.ts";

const call = { generation: 100, signature: "", addresses: ["192.0.2.21"] };

/** What a node that knows of generation 50 makes of a server with this certificate, and this on its Node. */
async function answerTo(annotation, { name = "kubernetes", isClusters = true, known = 50 } = {}) {
  const authority = newAuthority(temporaryFolder());
  const issuer = isClusters ? authority : newAuthority(temporaryFolder());
  const annotations = annotation && { [callAnnotation]: encodeRecordOnOneLine(annotation) };
  const server = createServer(issuer.issue("server", "/CN=server", [name]), (_, response) =>
    response.end(JSON.stringify({ metadata: { annotations } })),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const { cert, key } = authority.issue("node", "/CN=system:node:s1");
  const self = { name: "s1", credentials: { ca: authority.cert, cert, key } };
  return callFrom({ address: "127.0.0.1", port: server.address().port }, self, known);
}

test("a node follows its own cluster's API server, to the addresses that it names", async () => {
  expect(await answerTo(call)).toEqual(call);
});

test.each([
  ["a server with another CA", call, { isClusters: false }],
  ["another node, whose certificate is from the same CA", call, { name: "s2" }],
  ["a copy of the cluster that is not calling it", undefined, {}],
  ["a generation that was left behind", call, { known: 101 }],
  ["a call with anything but addresses", { ...call, addresses: ["192.0.2.21\n  server x"] }, {}],
])("it does not follow %s", async (_, annotation, server) => {
  expect(await answerTo(annotation, server)).toBeUndefined();
});

test("callers are read from ss in each of its forms", () => {
  const peers = ["192.0.2.21:4000", "[::ffff:192.0.2.21]:4001", "[2001:db8::21]:4002", "[fe80::1]%eth0:4003"];
  expect(callersIn(peers.map((peer) => `0 0 [::]:10250 ${peer} \n`).join(""))).toEqual(["192.0.2.21", "2001:db8::21"]);
});
