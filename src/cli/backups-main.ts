// The entry point of the program that a control plane's timer runs. It is not the agent, so that its memory is given back.
import { hostname } from "node:os";
import { text } from "node:stream/consumers";
import { runTick } from "../agent/backups/scheduled.ts";
import { checkStore } from "../agent/backups/send.ts";
import { thisMachine } from "../clients/host/this-machine.ts";
import { Bucket } from "../clients/s3/bucket.ts";
import { messageOf, UsageError } from "../errors.ts";
import type { SenderSettings } from "../resources/backups/settings.ts";
import { decodeRecord } from "../stored.ts";

const log = (message: string): void => void process.stderr.write(`${message}\n`);
// systemd signals every process of the unit. This one stays to abort its upload, and to remove its snapshot.
const stopping = new AbortController();
process.once("SIGTERM", () => stopping.abort(new Error("it was told to stop")));

async function main([command, keep = "", every = "0"]: readonly string[]): Promise<void> {
  const { signal } = stopping;
  if (command === "scheduled" && /^[1-9]\d* \d+$/.test(`${keep} ${every}`))
    return runTick({ host: thisMachine(), signal, log, keep: Number(keep), every: Number(every) });
  if (command !== "check")
    throw new UsageError("usage: snapshot scheduled KEEP [SECONDS], or snapshot check <SETTINGS");
  const settings = decodeRecord<SenderSettings>(await text(process.stdin), "the settings");
  return checkStore(new Bucket(settings.access, signal), settings, `keeladm-check-${hostname()}`);
}

await main(process.argv.slice(2)).catch((error: unknown) => {
  log(messageOf(error));
  process.exitCode = 1;
});
