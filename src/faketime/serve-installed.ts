import { defaultInitImage } from "./added-containers.ts";
import { readPodPrograms } from "./built-files.ts";
import { keepCertificates } from "./certificates.ts";
import { initImageVariable, serverPort } from "./manifests.ts";
import { appName } from "./names.ts";
import { createFakeTimePlugin } from "./plugin.ts";
import { shareStarts, sharingSeconds, startsInCluster } from "./shared-start.ts";
import { podClient } from "./webhook/pod-client.ts";
import { startServer, type AdmissionServer } from "./webhook/server.ts";

/** One replica of what `install` deploys. `folder` holds the built files. */
export async function serveInstalled(
  folder: string,
  env: NodeJS.ProcessEnv,
  log: (line: string) => void,
): Promise<AdmissionServer> {
  const seconds = sharingSeconds(env);
  const client = podClient(env);
  const plugin = createFakeTimePlugin({
    initImage: env[initImageVariable] ?? defaultInitImage,
    programs: readPodPrograms(folder),
    client,
    sharedStart: seconds ? shareStarts(startsInCluster(client, appName), seconds) : undefined,
  });
  return startServer({
    plugins: [plugin],
    port: serverPort,
    keyPair: () => keepCertificates(client, Date.now()),
    reloadSeconds: 10,
    // The Service goes on sending calls for a moment after the pod is told to stop.
    lingerSeconds: 3,
    log,
  });
}
