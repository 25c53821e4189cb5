// The entry point of the bundle that runs beside each hosted API server.
import { runSidecar } from "../agent/hosted/sidecar.ts";
import type { SidecarSettings } from "../resources/hosted/programs.ts";
import { decodeRecord } from "../stored.ts";

const { KEELADM_SETTINGS: settings = "", POD_NAME: pod = "" } = process.env;
const stopping = new AbortController();
process.once("SIGTERM", () => stopping.abort());

await runSidecar(decodeRecord<SidecarSettings>(settings, "KEELADM_SETTINGS"), pod, stopping.signal, (message) =>
  process.stderr.write(`${message}\n`),
);
process.exit();
