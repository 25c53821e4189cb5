import { registriesFolder, usualCniFolder } from "../artifacts/runtime-files.ts";

/** What keeladm needs to know of a containerd configuration that a host has. */
export interface ContainerdSettings {
  readonly servesKubernetes: boolean;
  readonly cgroupDriver: "systemd" | "cgroupfs";
  readonly cniFolder: string;
  readonly readsRegistries: boolean;
}

/** Each of these keys has one meaning in every version of the format, whichever table it is in. */
export function parseContainerdSettings(toml: string): ContainerdSettings {
  const text = toml.replace(/#.*/g, "");
  const [, disabled = ""] = /\bdisabled_plugins\s*=\s*\[([^\]]*)/.exec(text) ?? [];
  return {
    servesKubernetes: !/\bcri\b/.test(disabled),
    cgroupDriver: /\bSystemdCgroup\s*=\s*true/.test(text) ? "systemd" : "cgroupfs",
    cniFolder: /\bbin_dirs?\s*=[\s[]*["']([^"']+?)\/?["']/.exec(text)?.[1] ?? usualCniFolder,
    readsRegistries: [...text.matchAll(/\bconfig_path\s*=(.*)/g)].some(([, path]) => path?.includes(registriesFolder)),
  };
}
