import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";

export function newKey(path) {
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", path]);
  return { path, publicKey: readFileSync(`${path}.pub`, "utf8") };
}

/** `rights` is the end of the user's line in sudoers. Without it, the user has none. */
export async function addUser(lab, host, user, key, rights) {
  await lab.sh(
    host,
    `useradd -m -s /bin/bash -p '*' ${user} && install -D -m 644 /dev/stdin ~${user}/.ssh/authorized_keys`,
    key.publicKey,
  );
  if (rights) await lab.sh(host, `cat >/etc/sudoers.d/${user}`, `${user} ALL=(ALL) ${rights}\n`);
}

/** The ids of the ssh processes below a process. */
export function sshProcesses(ancestor) {
  const rows = execFileSync("ps", ["-eo", "pid=,ppid=,comm="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((row) => row.trim().split(/\s+/));
  const below = (parent) => rows.filter(([, ppid]) => ppid === parent).flatMap((row) => [row, ...below(row[0])]);
  return below(`${ancestor}`)
    .filter(([, , name]) => name === "ssh")
    .map(([pid]) => pid);
}

/** An orphan that has ended stays listed until init collects it, and does not count. */
export const stillRunning = (pids) =>
  pids.filter((pid) => /^[^Z]/.test(spawnSync("ps", ["-o", "stat=", "-p", pid], { encoding: "utf8" }).stdout));
