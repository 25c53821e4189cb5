import { BadValue } from "./addresses.ts";
import { checkContainerd } from "./containerd/check.ts";
import { inVersion3, put, settingsIn, type Table } from "./containerd/settings.ts";
import { quoted } from "./file-error.ts";
import { mapping, scalar, verbatim } from "./schema-parts.ts";

/** With one name for each setting, a pool's own overrides the file's however the two spell it. */
function withOneNaming(configuration: Table): Table {
  const renamed: Table = {};
  for (const { keys, value } of settingsIn(configuration)) put(renamed, { keys: inVersion3(keys), value });
  return renamed;
}

function parseContainerdVersion(text: string): string {
  const version = text.replace(/^v/i, "");
  if (!/^[1-9]\d?(\.(0|[1-9]\d{0,2})){2}$/.test(version))
    throw new BadValue(`${quoted(text)} is not a full version of containerd; write all three numbers, as "2.2.7"`);
  // Only from then on does each release have a static build.
  if (/^1\.[0-6]\./.test(version)) throw new BadValue(`keeladm installs containerd 1.7 and later, not ${version}`);
  return version;
}

export const runtimeSchema = mapping({
  version: scalar(parseContainerdVersion)
    .optional()
    .describe("The containerd that every host runs, even one that came with its own. All three numbers"),
  configuration: verbatim
    .transform((configuration, context) => {
      const findings = checkContainerd(configuration);
      for (const { path, message } of findings) context.addIssue({ code: "custom", path: [...path], message });
      return findings.length > 0 ? configuration : withOneNaming(configuration);
    })
    .describe("Settings for containerd's config.toml"),
}).prefault({});
