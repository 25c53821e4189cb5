// Runs a command beside a new OpenStack from Debian 12's packages, which take 1.8 GB of keeladm's cache. Both have a
// network of their own with nothing but loopback, and every service ends with the command.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { rootImage } from "../../../src/artifacts/root-file-system.ts";
import { builder } from "../../e2e/support/machine.ts";
import { installPackages } from "../../faketime/support/debian.ts";

installPackages("mmdebstrap", "debian-archive-keyring", "iproute2");
// The -common packages bring the programs with no web server and no hypervisor.
const services = [
  "keystone",
  ..."glance placement nova neutron cinder octavia".split(" ").map((name) => `${name}-common`),
];
const packages = [...services, "mariadb-server", "rabbitmq-server", "python3-pymysql", "curl"];
const { root } = await rootImage(builder(), { suite: "bookworm", packages, files: [], units: [] });

const namespaces = "--net --mount --uts --ipc --pid --fork --kill-child --mount-proc".split(" ");
const beside = ["bash", fileURLToPath(new URL("beside.sh", import.meta.url)), root, ...process.argv.slice(2)];
process.exitCode = spawnSync("unshare", [...namespaces, ...beside], { stdio: "inherit" }).status ?? 1;
