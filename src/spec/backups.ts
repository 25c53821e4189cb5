import * as z from "zod";
import { BadValue } from "./addresses.ts";
import { parseRecipient } from "./age-keys.ts";
import { parseUrl } from "./artifact-values.ts";
import { quoted } from "./file-error.ts";
import { mapping, path, scalar, secret } from "./schema-parts.ts";
import { parseCount, parseDuration } from "./values.ts";

function parseBucket(text: string): string {
  if (/^[A-Za-z0-9][\w.-]{1,254}$/.test(text)) return text;
  throw new BadValue(`${quoted(text)} is not a bucket's name; write it alone, with no s3:// and no path`);
}

/** A prefix is a folder, whether or not it is written with its slashes. */
function parsePrefix(text: string): string {
  const steps = text.split("/").filter(Boolean);
  // Stores and proxies differ in what they make of these in a path, and XML cannot carry a control character.
  if (steps.some((step) => /^\.\.?$|[\p{Cc}\p{Cs}\\]/u.test(step)) || Buffer.byteLength(text) > 800)
    throw new BadValue(`${quoted(text)} is not a prefix; write a folder, as clusters/prod/`);
  return steps.map((step) => `${step}/`).join("");
}

function parseRegion(text: string): string {
  if (/^[\w-]{1,64}$/.test(text)) return text;
  throw new BadValue(`${quoted(text)} is not a region, such as eu-west-1`);
}

const s3 = mapping({
  endpoint: scalar(parseUrl).describe("The store's URL, without the bucket"),
  bucket: scalar(parseBucket),
  prefix: scalar(parsePrefix).prefault("").describe("A folder in the bucket"),
  region: scalar(parseRegion).prefault("us-east-1"),
  accessKey: secret,
  secretKey: secret,
  caFile: path.optional().describe("The certificate of a private CA"),
});

export const backupsSchema = mapping({
  every: scalar(parseDuration).prefault("6h").describe("The time between etcd snapshots, and between backups to S3"),
  keep: scalar(parseCount).prefault(8).describe("How many each control plane keeps, and S3; 0 turns them off"),
  recipients: z.array(scalar(parseRecipient)).optional().describe("The age keys that backups in S3 are encrypted to"),
  s3: s3.optional().describe("Where the control planes send whole backups"),
}).prefault({});
