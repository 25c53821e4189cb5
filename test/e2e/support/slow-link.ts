import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";

/** Puts a relay on loopback before each host's sshd, which delays each way. Returns the `ssh` settings that use them. */
export async function slowLink(lab, names, roundTripMs) {
  const forward = (from, to) => {
    const later = (work) => setTimeout(() => work(), roundTripMs / 2);
    from.setNoDelay().on("data", (chunk) => later(() => to.write(chunk)));
    from.on("error", () => {}).on("close", () => later(() => to.end()));
  };
  const lines = [];
  for (const address of names.map(lab.address)) {
    const relay = createServer((client) => {
      const server = connect(22, address);
      forward(client, server);
      forward(server, client);
    }).unref();
    await once(relay.listen(0, "127.0.0.1"), "listening");
    lines.push(`Host ${address}`, `HostKeyAlias ${address}`, "HostName 127.0.0.1", `Port ${relay.address().port}`);
  }
  const configFile = join(lab.folder, "ssh_config");
  writeFileSync(configFile, `${lines.join("\n")}\n`);
  return { user: "root", identityFile: lab.identityFile, knownHostsFile: "./known_hosts", configFile };
}
