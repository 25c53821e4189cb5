// The entry point of the bundle that a hosted control plane's CronJob runs, and the pods that hold a volume open.
import { readFile } from "node:fs/promises";
import { runUpkeep } from "../agent/hosted/upkeep.ts";
import { serveVolume } from "../agent/hosted/volume.ts";
import { using } from "../clients/http.ts";
import { httpClientFor } from "../clients/kube/access-client.ts";
import { KubeClient } from "../clients/kube/client.ts";
import { messageOf } from "../errors.ts";
import { redact } from "../redact.ts";
import type { UpkeepSettings, UpkeepTask } from "../resources/hosted/programs.ts";
import { joinHostPort } from "../spec/addresses.ts";
import { decodeRecord } from "../stored.ts";

const [task = "scheduled"] = process.argv.slice(2);
const { KEELADM_SETTINGS: text = "", KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port } = process.env;
const log = (message: string): void => void process.stderr.write(`${redact(message)}\n`);
const read = (name: string): Promise<string> =>
  readFile(`/var/run/secrets/kubernetes.io/serviceaccount/${name}`, "utf8");

// A container's first process gets no default for this.
process.once("SIGTERM", () => process.exit(1));

if (task === "volume") serveVolume();
else {
  const [settings, { signal }] = [decodeRecord<UpkeepSettings>(text, "KEELADM_SETTINGS"), new AbortController()];
  const connection = httpClientFor({
    server: new URL(`https://${joinHostPort(host, Number(port))}`),
    tlsServerName: undefined,
    ca: await read("ca.crt"),
    insecure: false,
    credentials: async () => ({ token: await read("token") }),
  });
  await using(connection, (http) =>
    runUpkeep({ ...settings, hosting: new KubeClient(http, { seconds: 30, signal }), signal, log }, task as UpkeepTask),
  ).catch((error: unknown) => {
    log(messageOf(error));
    process.exit(1);
  });
}
