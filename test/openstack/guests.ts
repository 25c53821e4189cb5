import { randomBytes } from "node:crypto";
import { PassThrough, Readable } from "node:stream";
import { ConnectionError } from "../../src/clients/ssh/errors.ts";

/** Stands in for each server's sshd, which neither cloud has. It knows its host key, and nothing else. */
export function guestsOf(project) {
  const guests = new Map();

  async function guestAt(address) {
    const floating = (await project.list("floatingips")).find((each) => each.floating_ip_address === address);
    const port = (await project.list("ports")).find(
      ({ id, fixed_ips }) => id === floating?.port_id || fixed_ips[0].ip_address === address,
    );
    const { id, metadata } = (await project.call("compute", "GET", `servers/${port.device_id}`)).body.server;
    const injected = metadata["keeladm-injected-host-key"];
    if (!guests.has(id)) guests.set(id, { injected, key: injected, next: undefined });
    return guests.get(id);
  }

  function carryOut(guest, words) {
    if (words.includes("ssh-keygen")) return (guest.next = `ssh-ed25519 ${randomBytes(51).toString("base64")}`);
    guest.key = guest.next ?? guest.key;
    return "";
  }

  /** Nothing but a floating IP leads into a network that keeladm has made. */
  async function requireRoute(address, { jumpHost }) {
    if (jumpHost) await connect({ address: jumpHost.address, ssh: { hostKey: jumpHost.hostKey } });
    else if (address.startsWith("192.168.")) throw new Error(`there is no route to ${address}`);
  }

  async function connect({ address, ssh }) {
    await requireRoute(address, ssh);
    const guest = await guestAt(address);
    if (ssh.hostKey !== guest.key) throw new ConnectionError("host-key", `the host key of ${address} differs`);
    const start = async (argv) => ({
      stdin: new PassThrough().resume(),
      stdout: Readable.from([Buffer.from(carryOut(guest, argv.join(" ")))]),
      stderr: Readable.from([]),
      exited: Promise.resolve(0),
      stop() {},
    });
    return { label: address, start };
  }
  return { connect, guestAt };
}
