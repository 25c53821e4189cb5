import { UsageError } from "../errors.ts";
import { isDnsLabel } from "../spec/addresses.ts";
import { quoted } from "../spec/file-error.ts";

export function checkImage(image: string | undefined): void {
  if (image !== undefined && !/^\w[\w.:/@[\]-]{0,500}$/.test(image))
    throw new UsageError(`${quoted(image)} is not an image's name`);
}

/** Such names become parts of the API's paths. */
export function checkLabelName(name: string, what: "a namespace" | "a Service"): void {
  if (!isDnsLabel(name))
    throw new UsageError(
      `${quoted(name)} is not ${what}'s name: at most 63 lower-case letters, digits and inner hyphens`,
    );
}
