import { createReadStream, mkdirSync } from "node:fs";
import { join } from "node:path";
import { writeImageArchive } from "../../../src/artifacts/image-archive.ts";
import { script } from "../../../src/clients/host/host.ts";
import { run } from "../../../src/clients/host/run.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { Connections } from "../../../src/clients/ssh/connections.ts";
import { keeladmHome } from "../../../src/home.ts";
import { LocalHosts } from "../../../src/providers/local/local-hosts.ts";
import { compilePrograms, sourceOf } from "../../faketime/support/programs.ts";
import { never, scratchFolder } from "./machine.ts";

export const clockImage = "images.invalid/clocks:1";

const fill = `
cd "$1" && umask 022
cp "$3" "$4" usr/local/bin/
install -s "$2" usr/local/bin/node
cp /bin/bash /bin/date /bin/sleep /usr/bin/python3 usr/local/bin/
jlink --add-modules java.base --output java
copy() { tar -chP --no-recursion -T - | tar -x 2>/dev/null; }
python=$(basename "$(realpath /usr/bin/python3)")
dpkg -L "lib$python-minimal" | grep '^/usr/lib/.*[.]py$' | copy
mkdir -p "usr/lib/$python/lib-dynload"
{ ldd usr/local/bin/{node,bash,date,python3} java/lib/server/libjvm.so | grep -oP '\\s\\K/\\S+'; echo /lib/ld-musl-x86_64.so.1; } | sort -u | copy
install -d -m 1777 tmp
chmod -R a+rX .`;

/** An image of this machine's shell, Python, Node and Java, with the sample programs. Its entry point is the Go one. */
export async function buildClockImage() {
  const root = join(scratchFolder(), "root");
  const programs = join(root, "usr/local/bin");
  mkdirSync(programs, { recursive: true });
  await compilePrograms(programs, ["waits-musl", "clocks-musl", "sample-go", "Sample.class"]);
  await run(thisMachine(), script(fill, root, process.execPath, sourceOf("sample.py"), sourceOf("sample.mjs")));
  await writeImageArchive(thisMachine(), { names: [clockImage], root, entrypoint: ["sample-go"] }, `${root}.tar`);
  return `${root}.tar`;
}

export async function importImage(cluster, archive) {
  const connections = new Connections({ directory: "/", signal: never });
  try {
    for (const { address, ssh } of await new LocalHosts(keeladmHome(), cluster, never).list()) {
      const command = ["ctr", "--namespace", "k8s.io", "images", "import", "-"];
      await run(await connections.host({ address, ssh }), command, { input: createReadStream(archive) });
    }
  } finally {
    await connections.close();
  }
}
