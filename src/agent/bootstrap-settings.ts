import * as z from "zod";
import { BadValue } from "../spec/addresses.ts";
import { checkFile, readUserFile } from "../spec/checked-file.ts";
import { quoted } from "../spec/file-error.ts";
import { mapping, scalar } from "../spec/schema-parts.ts";
import { parsePath } from "../spec/values.ts";

function parseServer(text: string): string {
  const server = text.includes("://") ? text : `https://${text}`;
  if (/^https:\/\/[^\s@]+$/i.test(server) && URL.canParse(server)) return server;
  throw new BadValue(`${quoted(text)} is not an API server; write https://HOST:PORT`);
}

function parseBundle(text: string): string {
  const encoded = text.replace(/\s/g, "");
  if (encoded !== "" && z.base64().safeParse(encoded).success) return Buffer.from(encoded, "base64").toString();
  throw new BadValue("this is not base64; write what `base64 -w0 ca.crt` prints");
}

function parseFormatVersion(text: string): number {
  if (text === "1") return 1;
  throw new BadValue(`this keeladm reads format 1, not ${quoted(text)}`);
}

const schema = mapping({
  formatVersion: scalar(parseFormatVersion).optional(),
  apiServer: mapping({ server: scalar(parseServer), caBundle: scalar(parseBundle) }),
  layout: z.enum(["kubeadm", "gardener"]).default("kubeadm"),
  tokenFile: scalar(parsePath).default("credentials/bootstrap-token"),
});

export type BootstrapSettings = z.output<typeof schema>;

export async function readBootstrapSettings(path: string): Promise<BootstrapSettings> {
  return checkFile(schema, await readUserFile(path), path).value;
}
