import { once } from "node:events";
import { text } from "node:stream/consumers";
import { writeFiles } from "../../../src/clients/host/files.ts";
import { script } from "../../../src/clients/host/host.ts";
import { run } from "../../../src/clients/host/run.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { scratchFolder } from "./machine.ts";
import { stockImage } from "./stock-image.ts";

// Swap is the machine's, so the programs that switch it are taken away. /sys is an ordinary folder.
const holdScript = `
mount -t tmpfs tmpfs "$1" && cd -- "$1" && mkdir upper work root && ln -s "$2" top && ln -s "$3" base
mount -t overlay overlay -o lowerdir=top:base,upperdir=upper,workdir=work root
mount -t proc proc root/proc
mount --rbind /dev root/dev
rm root/usr/sbin/swapo{n,ff}
mkdir root/var/lib/keeladm
ip link set lo up
read -r pid _ </proc/self/stat; echo "$pid"
cat`;

const path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin";

/** A stock server's files and a network of its own, with nothing booted. All that runs in it ends with it. */
export async function openChroot() {
  const [{ layers }, folder, machine] = [await stockImage(), scratchFolder(), thisMachine()];
  const holder = await machine.start([
    "unshare",
    "--net",
    "--mount",
    "--pid",
    "--kill-child",
    ...script(holdScript, folder, layers[0], layers.at(-1)),
  ]);
  const failed = holder.exited.then(async () => [await text(holder.stderr)]);
  const pid = `${(await Promise.race([once(holder.stdout, "data"), failed]))[0]}`.trim();
  if (!/^\d+$/.test(pid)) throw new Error(pid);
  const enter = ["nsenter", `--target=${pid}`, "--net", "--mount", "--pid"];
  const host = {
    label: "chroot",
    start: (argv) => machine.start([...enter, "chroot", `${folder}/root`, "env", "-i", path, ...argv]),
  };
  return {
    host,
    /** With this machine's programs, in that network. */
    fromOutside: { label: "outside", start: (argv) => machine.start(["nsenter", `--target=${pid}`, "--net", ...argv]) },
    sh: async (line, input = "") => (await run(host, script(line), { input })).trim(),
    /** Puts a script ahead of the program of that name. */
    stub: (name, body) =>
      writeFiles(host, [{ path: `/usr/local/sbin/${name}`, content: `#!/bin/bash\n${body}\n`, mode: 0o755 }]),
    async close() {
      holder.stdin.end();
      await holder.exited;
    },
  };
}
