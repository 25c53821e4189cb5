import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { dialFrom } from "../../../src/clients/host/tunnel.ts";
import { HttpClient } from "../../../src/clients/http.ts";
import { KubeClient } from "../../../src/clients/kube/client.ts";

/** A client, through the same relay as a real one, of a server that gives these answers in turn: each a status, a body and any headers. */
export async function clientOf(...answers) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push(`${request.method} ${request.url} ${await text(request)}`.trim());
    const [status, body, headers] = answers.shift();
    response.writeHead(status, headers).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const http = new HttpClient("the server", () => dialFrom(thisMachine(), "127.0.0.1", port));
  onTestFinished(() => void server.close());
  return {
    requests,
    server,
    http,
    client: new KubeClient(http, { seconds: 60, signal: new AbortController().signal }),
  };
}
