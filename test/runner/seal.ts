import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { isInstalled } from "../../src/clients/host/tools.ts";
import { keeladmHome } from "../../src/home.ts";
import { installLocalHostTools } from "../../src/providers/local/requirements.ts";
import { packages, previousVersion, report, version } from "../e2e/support/machine.ts";
import { runCommand } from "./command.ts";
import { openRunHome } from "./run-home.ts";

/** These alone keep this machine's network, whoever starts them. So a test, or keeladm in it, builds what it needs as ever. */
const packageManagers = ["apt-get", "mmdebstrap", "micromamba"];

const onlineScript = `#!/bin/sh
PATH=$KEELADM_TEST_OUTER_PATH exec nsenter --net="$KEELADM_TEST_OUTER_NETWORK" "\${0##*/}" "$@"
`;

/**
 * Runs a command in a network namespace that has nothing but loopback, with a home folder of its own. Returns its status,
 * once all that it left is gone.
 */
export async function runSealed(argv) {
  await installLocalHostTools(thisMachine(), report);
  for (const wanted of [version, previousVersion]) await packages(wanted);
  const { home, env, remove } = await openRunHome(keeladmHome(), report);
  try {
    const online = join(home, "online");
    mkdirSync(online);
    for (const name of packageManagers)
      if (await isInstalled(name)) writeFileSync(join(online, name), onlineScript, { mode: 0o755 });
    const sealed = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh", ...argv];
    // If this process is killed, the command must not go on in a folder that the next run will clear.
    return await runCommand(["setpriv", "--pdeathsig", "KILL", ...sealed], {
      ...env,
      PATH: `${online}${delimiter}${process.env.PATH}`,
      KEELADM_TEST_OUTER_PATH: process.env.PATH,
      KEELADM_TEST_OUTER_NETWORK: `/proc/${process.pid}/ns/net`,
    });
  } finally {
    await remove();
  }
}
