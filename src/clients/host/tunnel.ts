import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { KeeladmError } from "../../errors.ts";
import { script, type Host } from "./host.ts";
import relayScript from "./relay.sh";
import { lines } from "./run.ts";

/** A TCP connection made from the host. It runs as a command, because hardened servers turn off sshd's forwarding. */
export async function dialFrom(host: Host, address: string, port: number): Promise<Duplex> {
  const command = await host.start(script(relayScript, address, `${port}`));
  const stream = new Duplex({
    // Left half open, a kept connection whose server has gone would be used again, and never answer.
    allowHalfOpen: false,
    read: () => command.stdout.resume(),
    write: (chunk: Buffer, _, done) => command.stdin.write(chunk, () => done()),
    final: (done) => command.stdin.end(() => done()),
    destroy: (error, done) => {
      command.stdin.destroy();
      command.stdout.resume();
      command.stop();
      done(error);
    },
  });
  command.stdout.on("data", (chunk: Buffer) => {
    if (!stream.destroyed && !stream.push(chunk)) command.stdout.pause();
  });
  Promise.all([command.exited, text(command.stderr)]).then(
    ([status, stderr]) => {
      const cause = lines(stderr)[0]?.replace(/.*: /, "") ?? "the connection closed";
      if (status === 0) stream.push(null);
      else stream.destroy(new KeeladmError(`cannot reach ${address} port ${port} from ${host.label}: ${cause}`));
    },
    (error: Error) => stream.destroy(error),
  );
  return stream;
}

/** While `work` runs, a port on this machine's loopback leads to where `dial` does. */
export async function withLocalPort<T>(dial: () => Promise<Duplex>, work: (port: number) => Promise<T>): Promise<T> {
  const server = createServer({ noDelay: true, pauseOnConnect: true }, (socket) => {
    // The client sees any failure as a closed connection, and reports that itself.
    socket.on("error", () => {});
    dial()
      .then((remote) => pipeline(socket, remote, socket))
      .catch(() => socket.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    return await work((server.address() as AddressInfo).port);
  } finally {
    server.close();
  }
}
