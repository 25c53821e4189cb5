import { checkContainerd } from "./containerd/check.ts";
import { inVersion3, put, settingsIn, type Table } from "./containerd/settings.ts";
import { mapping, verbatim } from "./schema-parts.ts";

/** With one name for each setting, a pool's own overrides the file's however the two spell it. */
function withOneNaming(configuration: Table): Table {
  const renamed: Table = {};
  for (const { keys, value } of settingsIn(configuration)) put(renamed, { keys: inVersion3(keys), value });
  return renamed;
}

export const runtimeSchema = mapping({
  configuration: verbatim
    .transform((configuration, context) => {
      const findings = checkContainerd(configuration);
      for (const { path, message } of findings) context.addIssue({ code: "custom", path: [...path], message });
      return findings.length > 0 ? configuration : withOneNaming(configuration);
    })
    .describe("Settings for containerd's config.toml"),
}).prefault({});
