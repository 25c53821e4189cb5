import * as z from "zod";
import { BadValue } from "./addresses.ts";
import type { Addon } from "./cluster.ts";
import { quoted } from "./file-error.ts";
import { mapping, scalar, verbatim } from "./schema-parts.ts";
import { parseBoolean, parseCount, parseName, parsePath } from "./values.ts";

function parseAddonName(text: string): string {
  if (text.startsWith("keeladm-")) throw new BadValue("names that start with keeladm- are for keeladm's own add-ons");
  return parseName(text);
}

/** A range would let a chart change under a file that has not. */
function parseChartVersion(text: string): string {
  if (/^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/.test(text)) return text;
  throw new BadValue(`${quoted(text)} is not one exact chart version; write all three numbers, as 3.13.0`);
}

function parseRepository(text: string): string {
  // It is not quoted, since it may hold a password.
  if (/^https?:\/\/[^\s@]+$/.test(text) && URL.canParse(text)) return text;
  throw new BadValue("write an http or https URL with no login in it; an oci:// address goes in chart");
}

export const isOci = (chart: string): boolean => chart.startsWith("oci://");

/** What kubectl, Helm or Kustomize would fetch. No error quotes one, since it may hold a token. */
const isAddress = (text: string): boolean => /^([a-z]+::)?[a-z][a-z\d+.-]*:\/\/|^git@[\w.-]+:|\?ref=/i.test(text);

/** What is behind a URL could change under a file that has not. */
function parseLocalFile(text: string): string {
  if (!isAddress(text)) return parsePath(text);
  if (/^file:/i.test(text)) throw new BadValue("write the path itself, with no file:// before it");
  throw new BadValue(
    "this takes a path, and not a URL; download the file, as with `curl -fLO URL`, and keep it beside the cluster file",
  );
}

function parseChart(text: string): string {
  if (isOci(text) ? !/^oci:\/\/[^/]*@/.test(text) : !isAddress(text)) return parsePath(text);
  throw new BadValue(
    "write a path, an oci:// address with no login in it, or a chart's name beside repo; " +
      "`helm pull URL` downloads a chart's archive, which a path can name",
  );
}

const valuesFiles = z.array(scalar(parseLocalFile)).optional().describe("Merged in their order, and values over them");

/** For a chart that keeladm chooses, and whose values it derives. */
export const chartOverrides = {
  version: scalar(parseChartVersion).optional().describe("Of its Helm chart"),
  chart: scalar(parseChart).optional().describe("A path or an oci:// address, in place of the project's repository"),
  valuesFiles,
  values: verbatim.describe("Merged last over the values that keeladm derives"),
};

const helm = mapping({
  chart: scalar(parseChart).describe("A chart's name in repo, an oci:// address, or a path"),
  repo: scalar(parseRepository).optional(),
  version: scalar(parseChartVersion).optional().describe("Required unless the chart is a path"),
  namespace: scalar(parseName).prefault("default"),
  valuesFiles,
  values: verbatim,
  wait: scalar(parseBoolean).prefault(true).describe("Whether the next add-on waits until this one is ready"),
})
  .refine(({ chart, repo, version }) => version !== undefined || !(repo ?? isOci(chart)), {
    message: "a chart from a repository or a registry needs a version",
  })
  .refine(({ chart, repo }) => !(repo && isOci(chart)), {
    message: "an oci:// address names its registry, so leave repo out",
    path: ["repo"],
  });

export const addonSchema = mapping({
  name: scalar(parseAddonName),
  helm: helm.optional(),
  manifests: scalar(parseLocalFile).optional().describe("A YAML or JSON file, or a folder of them"),
}).transform(({ name, helm: chart, manifests }, context): Addon => {
  if (chart && !manifests) return { name, helm: chart };
  if (manifests && !chart) return { name, manifests };
  context.addIssue({ code: "custom", message: "an add-on needs exactly one of helm and manifests" });
  return z.NEVER;
});

const chartedCnis = ["flannel", "calico", "cilium"] as const;

export const cniSchema = z
  .union([
    // First, or any fault in it would be reported as a name that is not known.
    mapping({
      name: z.enum(chartedCnis),
      mtu: scalar(parseCount).optional(),
      ...chartOverrides,
      values: verbatim.describe("Applied last to the values that keeladm derives, as a JSON Merge Patch"),
    }),
    z.enum(["bridge", "none", ...chartedCnis]).transform((name) => ({ name, values: {} })),
  ])
  .prefault("bridge")
  .describe("bridge needs all nodes on one network segment");
