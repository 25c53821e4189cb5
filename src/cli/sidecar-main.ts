// The entry point of the bundle that runs beside each hosted API server.
import { awaitEtcd, runSidecar } from "../agent/hosted/sidecar.ts";
import type { SidecarSettings } from "../resources/hosted/programs.ts";
import { decodeRecord } from "../stored.ts";

const { KEELADM_SETTINGS: settings = "", POD_NAME: pod = "" } = process.env;
const stopping = new AbortController();
process.on("SIGTERM", () => stopping.abort());

const [task, ...members] = process.argv.slice(2);
const log = (message: string): void => void process.stderr.write(`${message}\n`);
await (task === "await-etcd"
  ? awaitEtcd(members)
  : runSidecar(decodeRecord<SidecarSettings>(settings, "KEELADM_SETTINGS"), pod, stopping.signal, log));
process.exit();
