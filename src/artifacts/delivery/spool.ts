import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import type { Streamed } from "../../clients/host/files.ts";
import { graceSeconds, hold, type Held, type Refusal } from "../../clients/host/hold.ts";
import { script, type Argv, type Host } from "../../clients/host/host.ts";
import { attempt, lines, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { ports } from "../../kubeadm/paths.ts";
import { joinHostPort } from "../../spec/addresses.ts";
import holdText from "./hold-spool.sh";
import serveText from "./serve-spool.sh";
import takeScript from "./take-from-peer.sh";

export const spoolsFolder = "/var/cache/keeladm-transit";
/** The user and group of the server. Neither distributions nor systemd give this number out. */
const serverId = 61183;

const common = { server_id: serverId, grace_seconds: graceSeconds };
const [holdScript, serveScript] = [shell(holdText, { ...common, spools_dir: spoolsFolder }), shell(serveText, common)];

// A connection that breaks looks like the end of the input.
const storeScript = `
IFS= read -r name && umask 022 && cat >"$1/$name"
[[ $(stat -c %s -- "$1/$name") == "$2" ]] || { echo "a file arrived incomplete" >&2; exit 1; }`;

const feedScript = `
IFS= read -r name && exec <"$1/$name" && exec "\${@:2}"`;

/** A file in the hosts' spools. */
export interface Parcel {
  /** Random, and the same on each host. */
  readonly name: string;
  readonly content: Streamed;
  /** Of what the operator's machine has sent. */
  sha256?: string;
}

/** A host's folder for files in transit. It is removed, and its server ends, when this process closes it or dies. */
export class Spool {
  readonly host: Host;
  readonly folder: string;
  readonly #address: string;
  readonly #held: Held;
  #server: Promise<Held | Pick<Refusal, "refusal">> | undefined;
  #room: number;

  private constructor(host: Host, address: string, held: Held) {
    const [folder = "", free] = held.said.split(" ");
    [this.host, this.#address, this.#held, this.folder] = [host, address, held, folder];
    // The rest is for what is installed from it, and keeps a kubelet from evicting pods.
    this.#room = Math.floor(Number(free) / 4);
  }

  /** `key` encrypts private files between the hosts. */
  static async open(host: Host, address: string, key: string): Promise<Spool | Refusal> {
    const held = await hold(host, script(holdScript), `${key}\n`);
    return "refusal" in held ? held : new Spool(host, address, held);
  }

  /** It ends early if this process stands still for long, as after Ctrl-Z. */
  get ended(): Promise<void> {
    return this.#held.ended;
  }

  /** How many more bytes it may take. */
  get room(): number {
    return this.#room;
  }

  reserve(bytes: number): boolean {
    if (bytes > this.#room) return false;
    this.#room -= bytes;
    return true;
  }

  async upload(parcel: Parcel): Promise<void> {
    const hash = createHash("sha256");
    async function* input(): AsyncGenerator<Uint8Array> {
      yield Buffer.from(`${parcel.name}\n`);
      for await (const chunk of parcel.content.open() as AsyncIterable<Uint8Array>) {
        hash.update(chunk);
        yield chunk;
      }
    }
    const argv = script(storeScript, this.folder, `${parcel.content.size}`);
    await run(this.host, argv, { input: Readable.from(input(), { objectMode: false }) });
    parcel.sha256 ??= hash.digest("hex");
  }

  /** Returns why not, if the file did not arrive. No host's word counts for the checksum. */
  async take({ name, content, sha256 = "" }: Parcel, holder: Spool): Promise<string | undefined> {
    const from = `${holder.#address} port ${ports.transit}`;
    const server = await holder.#serve();
    if ("refusal" in server) return `${holder.host.label} cannot listen on ${from}: ${server.refusal}`;
    const argv = script(takeScript, this.folder, holder.#address, `${ports.transit}`, `${content.size}`, sha256);
    const { status, stderr } = await attempt(this.host, argv, { input: `${name}\n` });
    return status === 0 ? undefined : `${this.host.label} cannot get files from ${from}: ${lines(stderr).at(-1)}`;
  }

  /** Runs a command with the file as its input. */
  async feed({ name }: Pick<Parcel, "name">, argv: Argv): Promise<void> {
    await run(this.host, script(feedScript, this.folder, ...argv), { input: `${name}\n`, shownAs: argv });
  }

  /** It starts when it is first needed. A holder whose connection is lost must not fail the hosts that ask it. */
  #serve(): Promise<Held | Pick<Refusal, "refusal">> {
    return (this.#server ??= hold(
      this.host,
      script(serveScript, this.folder, joinHostPort(this.#address, ports.transit)),
    ).catch((error: Error) => ({ refusal: error.message })));
  }

  async close(): Promise<void> {
    const server = await this.#server;
    await Promise.all([server && "release" in server ? server.release() : undefined, this.#held.release()]);
  }
}
