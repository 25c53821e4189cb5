import { posix } from "node:path";
import * as z from "zod";
import { BadValue } from "./addresses.ts";
import { quoted } from "./file-error.ts";
import { exactText, mapping, path, scalar, secret } from "./schema-parts.ts";

export function parseHostPath(text: string): string {
  if (text.startsWith("/") && posix.normalize(text) === text && !/[\p{Cc}"\\]/u.test(text)) return text;
  throw new BadValue(`${quoted(text)} is not a plain absolute path`);
}

const reserved =
  /^\/((etc|opt|var\/lib)\/keeladm|etc\/kubernetes\/(pki|manifests|keeladm)|var\/lib\/etcd)(\/|$)|\/keeladm-[^/]*\.(service|timer)$/;

function parseFilePath(text: string): string {
  if (parseHostPath(text).endsWith("/")) throw new BadValue(`${quoted(text)} is a folder; name the file in it`);
  if (reserved.test(text)) throw new BadValue(`${quoted(text)} is keeladm's or kubeadm's own to write`);
  return text;
}

/** Octal, as chmod reads it, whether or not YAML took it for a number. */
function parseMode(text: string): number {
  const [, digits] = /^(?:0o?)?([0-7]{3,4})$/.exec(text) ?? [];
  if (digits === undefined) throw new BadValue(`${quoted(text)} is not a mode; write it in octal, as "0644"`);
  return Number.parseInt(digits, 8);
}

function parseUnit(text: string): string {
  if (!/^\w[\w.@:-]*$/.test(text)) throw new BadValue(`${quoted(text)} is not the name of a systemd unit`);
  return /\.(service|socket|timer|path|mount|target)$/.test(text) ? text : `${text}.service`;
}

export const poolFileSchema = mapping({
  path: scalar(parseFilePath),
  source: path.optional().describe("A file on this machine, which is copied byte for byte"),
  content: z.union([exactText, secret]).optional(),
  mode: scalar(parseMode).optional().describe("By default 0644, or 0600 for a secret"),
  restart: z
    .array(scalar(parseUnit))
    .default([])
    .describe("Units and control-plane components that restart when it changes, if they run"),
}).refine(({ source, content }) => (source === undefined) !== (content === undefined), {
  message: "a file needs exactly one of source and content",
});
