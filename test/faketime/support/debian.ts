import { execFileSync, spawnSync } from "node:child_process";

const isInstalled = (name) =>
  spawnSync("dpkg-query", ["--show", "--showformat=${db:Status-Status}", name], { encoding: "utf8" }).stdout ===
  "installed";

export function installPackages(...names) {
  const missing = names.filter((name) => !isInstalled(name));
  if (missing.length === 0) return;
  const install = "apt-get -o DPkg::Lock::Timeout=300 install -qqy --no-install-recommends";
  const line = `${install} "$@" || { apt-get update -qq; ${install} "$@"; }`;
  // Test files run side by side, and a second `apt-get update` fails where it should wait.
  execFileSync("flock", ["/var/lib/apt", "sh", "-c", line, "sh", ...missing], {
    env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" },
    stdio: "pipe",
  });
}

/** For a server, which installing would start on a public port. */
export function unpackPackage(name, folder) {
  const line =
    '{ apt-get download -qq "$0" || { apt-get update -qq; apt-get download -qq "$0"; }; } && dpkg -x "$0"_*.deb .';
  execFileSync("sh", ["-c", line, name], { cwd: folder, stdio: "pipe" });
}
