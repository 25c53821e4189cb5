import { mapping, verbatim } from "./schema-parts.ts";

export const runtimeSchema = mapping({
  configuration: verbatim.describe("Settings for containerd's config.toml"),
}).prefault({});
