import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { rootImage } from "../../../src/artifacts/root-file-system.ts";
import { builder, scratchFolder } from "./machine.ts";

// NoCloud alone, so that nothing looks for a metadata address; and no module that would touch a disk or a clock.
const settings = {
  datasource_list: ["NoCloud"],
  network: { config: "disabled" },
  cloud_init_modules: ["write_files", "set_hostname", "users_groups", "ssh"],
  cloud_config_modules: ["runcmd"],
  cloud_final_modules: ["scripts_user"],
};

/** Debian 12 with its real cloud-init. Ask for it before any host is up, since the first call builds it. */
export const cloudBase = () =>
  rootImage(builder(), { suite: "bookworm", packages: ["cloud-init", "curl", "sudo", "dbus"], files: [], units: [] });

/** A host that runs `userData` at its first boot. `files` are by path. */
export async function cloudImage(name, userData, files = {}) {
  const base = await cloudBase();
  const layer = scratchFolder();
  const contents = {
    "etc/cloud/cloud.cfg.d/99-test.cfg": Object.entries(settings)
      .map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`)
      .join(""),
    "var/lib/cloud/seed/nocloud/user-data": userData,
    "var/lib/cloud/seed/nocloud/meta-data": JSON.stringify({ "instance-id": name, "local-hostname": name }),
    ...files,
  };
  for (const [path, content] of Object.entries(contents)) {
    mkdirSync(dirname(join(layer, path)), { recursive: true });
    writeFileSync(join(layer, path), content);
  }
  return { ...base, layers: [layer, ...base.layers] };
}
