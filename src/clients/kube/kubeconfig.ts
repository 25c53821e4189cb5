import {
  isMap,
  isScalar,
  isSeq,
  parse,
  parseDocument,
  YAMLSeq,
  type Document,
  type Node,
  type ParseOptions,
  type Scalar,
  type SchemaOptions,
  type YAMLMap,
} from "yaml";
import { KeeladmError, UsageError } from "../../errors.ts";
import { toYaml } from "../../kubeadm/node-configuration.ts";
import type { Credentials } from "./client.ts";

export interface Impersonation {
  readonly user: string;
  readonly groups: readonly string[];
}

export interface KubeconfigContents {
  /** Names the cluster and the context. */
  readonly name: string;
  readonly userName: string;
  readonly server: string;
  /** The name to expect in the certificate, where the server's address is not in it. */
  readonly tlsServerName?: string | undefined;
  readonly ca: string;
  readonly user: { readonly cert: string; readonly key: string } | { readonly token: string };
  readonly actsAs?: Impersonation | undefined;
}

interface Kubeconfig {
  readonly clusters: readonly { readonly name: string; readonly cluster?: Record<string, string | undefined> }[];
  readonly users: readonly { readonly name: string; readonly user: Record<string, string | undefined> }[];
}

const encode = (text: string): string => Buffer.from(text).toString("base64");

export function renderKubeconfig(contents: KubeconfigContents): string {
  const { name, userName, server, tlsServerName, ca, user, actsAs } = contents;
  const login =
    "token" in user ? user : { "client-certificate-data": encode(user.cert), "client-key-data": encode(user.key) };
  return toYaml({
    apiVersion: "v1",
    kind: "Config",
    clusters: [
      { name, cluster: { server, "tls-server-name": tlsServerName, "certificate-authority-data": encode(ca) } },
    ],
    users: [{ name: userName, user: { ...login, ...(actsAs && { as: actsAs.user, "as-groups": actsAs.groups }) } }],
    contexts: [{ name, context: { cluster: name, user: userName } }],
    "current-context": name,
  });
}

/** Reads a kubeconfig as kubeadm writes it. No error quotes the text, which holds a key. */
export function credentialsIn(text: string, origin: string): Credentials {
  const document = parseDocument(text);
  const config = (document.errors.length > 0 ? undefined : document.toJS()) as Partial<Kubeconfig> | null | undefined;
  const decode = (data: string | undefined): string => {
    if (data === undefined) throw new KeeladmError(`${origin} holds no client certificate`);
    return Buffer.from(data, "base64").toString();
  };
  const user = config?.users?.[0]?.user;
  return {
    ca: decode(config?.clusters?.[0]?.cluster?.["certificate-authority-data"]),
    cert: decode(user?.["client-certificate-data"]),
    key: decode(user?.["client-key-data"]),
  };
}

/** Reads every value as text, which writes it back as it was typed: as a number, a token of digits would be rounded. */
const keepSpelling: ParseOptions & SchemaOptions = { schema: "failsafe", customTags: ["null"], prettyErrors: false };

/** Adds or replaces the entries of `added` by name and makes its context current. The rest stays, comments too. */
export function mergeKubeconfig(existing: string, added: string, path: string): string {
  const unusable = (why: string): Error =>
    new UsageError(`${path} is not a kubeconfig (${why}), so it was left as it is`);
  const text = existing.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n");
  const document: Document = parseDocument(text, keepSpelling);
  if (document.errors[0]) throw unusable(document.errors[0].code.toLowerCase().replaceAll("_", " "));
  if (isEmpty(document.contents)) return `${text.match(/^#.*/gm)?.join("\n").concat("\n") ?? ""}${added}`;
  if (!isMap(document.contents)) throw unusable("it is not a mapping");
  if ((document.get("kind") ?? "Config") !== "Config") throw unusable("its kind is not Config");

  const incoming = parseDocument(added, keepSpelling);
  for (const section of ["clusters", "users", "contexts"]) {
    if (isEmpty(document.get(section, true))) document.set(section, new YAMLSeq());
    const list = document.get(section);
    if (!isSeq(list)) throw unusable(`${section} is not a list`);
    for (const entry of (incoming.get(section) as YAMLSeq<YAMLMap>).items) putEntry(list, entry);
  }
  const current = incoming.get("current-context", true) as Scalar;
  current.comment = (document.get("current-context", true) as Node | undefined)?.comment ?? null;
  document.set("current-context", current);
  try {
    return inStyleOf(existing, document);
  } catch {
    throw unusable("an alias in it would have no anchor");
  }
}

function isEmpty(node: unknown): boolean {
  return node === undefined || node === null || (isScalar(node) && node.value === null);
}

function putEntry(list: YAMLSeq, entry: YAMLMap): void {
  if (list.items.length === 0) list.flow = false;
  const replaced = list.items.filter(isMap).find((item) => item.get("name") === entry.get("name"));
  entry.commentBefore = replaced?.commentBefore ?? null;
  list.items[replaced ? list.items.indexOf(replaced) : list.items.length] = entry;
}

/** JSON stays JSON, for the other programs that read it. Line endings and kubectl's way of indenting lists stay too. */
function inStyleOf(original: string, document: Document): string {
  const yaml = document.toString({ lineWidth: 0, indentSeq: !/^- /m.test(original) });
  const text = /^\s*\{\s*"/.test(original) ? `${JSON.stringify(parse(yaml), null, 2)}\n` : yaml;
  return original.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text;
}
