import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { WebSocketServer } from "ws";
import { HttpClient } from "../../../src/clients/http.ts";
import { dialPod } from "../../../src/clients/kube/port-forward.ts";

/** An API server that sends `messages`, each a channel and its text, in one packet with its handshake. */
async function podThatSays(...messages) {
  const server = createServer().on("upgrade", (request, socket, head) => {
    socket.cork();
    new WebSocketServer({ noServer: true }).handleUpgrade(request, socket, head, (peer) => {
      for (const [channel, text] of [[0, "P"], [1, "P"], ...messages])
        peer.send(Buffer.concat([Buffer.of(channel), Buffer.from(text)]));
      peer.close();
      socket.uncork();
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const api = new HttpClient("the API server", async () => connect(server.address().port, "127.0.0.1"));
  const pod = new HttpClient("the pod", () => dialPod(api, "/pods/etcd-0", 2379));
  onTestFinished(() => [pod, api, server].forEach((each) => each.close()));
  return pod;
}

test("a pod's answer arrives without the channels' own bytes", async () => {
  const pod = await podThatSays([0, "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhel"], [0, "lo"]);
  expect(await pod.text({ path: "/" })).toBe("hello");
});

test("a port that is closed fails the request, however soon that is said", async () => {
  const pod = await podThatSays([1, "error forwarding port 2379 to pod abc: dial tcp: connection refused"]);
  await expect(pod.text({ path: "/" })).rejects.toThrow("port 2379 of the pod etcd-0: connection refused");
});
