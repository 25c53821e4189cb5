import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { messageOf } from "../../errors.ts";
import { HttpError, refusalIn, type HttpClient } from "../http.ts";

const dataChannel = Buffer.of(0);
const openingSeconds = 15;

/** A connection to a pod's port, by way of its cluster's API server, as `kubectl port-forward` makes it. */
export async function dialPod(http: HttpClient, podPath: string, port: number): Promise<Duplex> {
  // Loaded only now, since only a hosted cluster needs it.
  const { WebSocket } = await import("ws");
  const { agent, path, headers } = await http.prepare(`${podPath}/portforward?ports=${port}`);
  const socket = new WebSocket(`ws://any${path}`, "v4.channel.k8s.io", {
    agent,
    headers,
    perMessageDeflate: false,
    // A refusal can come with the handshake, and must wait until the caller listens.
    allowSynchronousEvents: false,
    handshakeTimeout: openingSeconds * 1000,
  });
  const failure = (cause: string, status?: number): Error =>
    new HttpError(`cannot reach port ${port} of the pod ${podPath.split("/").at(-1)}: ${cause}`, status);

  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => socket.resume(),
    write: (chunk: Buffer, _, done) => socket.send(Buffer.concat([dataChannel, chunk]), () => done()),
    final: (done) => (socket.close(), done()),
    destroy: (error, done) => (socket.terminate(), done(error)),
  });
  // A message starts with its channel, of which 1 is for errors. The first of each holds only the port's number.
  const opened = new Set<number | undefined>();
  socket.on("message", (message: Buffer) => {
    const [channel, data] = [message[0], message.subarray(1)];
    if (!opened.has(channel)) opened.add(channel);
    else if (channel === 1) stream.destroy(failure(data.toString().replace(/.*: /s, "")));
    else if (!stream.push(data)) socket.pause();
  });
  socket.on("close", () => stream.push(null));

  let refusal: Error | undefined;
  socket.on("unexpected-response", (_, response: IncomingMessage) => {
    void text(response)
      .then((body) => (refusal = failure(refusalIn(body).reason, response.statusCode)), String)
      .finally(() => socket.terminate());
  });
  await once(socket, "open").catch((error: unknown) => {
    throw refusal ?? failure(messageOf(error));
  });
  socket.on("error", (error) => stream.destroy(failure(error.message)));
  return stream;
}
