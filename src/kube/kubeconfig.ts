import { isMap, isSeq, parse, parseDocument } from "yaml";
import { KeeladmError, UsageError } from "../errors.ts";
import { toYaml } from "../kubeadm/node-configuration.ts";
import type { Credentials } from "./client.ts";

export interface Login {
  /** Names the cluster and the context. */
  readonly name: string;
  readonly userName: string;
  readonly server: string;
  /** The name to expect in the certificate, where the server's address is not in it. */
  readonly tlsServerName?: string | undefined;
  readonly ca: string;
  readonly user: { readonly cert: string; readonly key: string } | { readonly token: string };
}

interface Kubeconfig {
  readonly clusters: readonly { readonly name: string; readonly cluster: Record<string, string | undefined> }[];
  readonly users: readonly { readonly name: string; readonly user: Record<string, string | undefined> }[];
  readonly contexts: readonly { readonly name: string }[];
  readonly "current-context": string;
}

const encode = (text: string): string => Buffer.from(text).toString("base64");

export function renderKubeconfig({ name, userName, server, tlsServerName, ca, user }: Login): string {
  return toYaml({
    apiVersion: "v1",
    kind: "Config",
    clusters: [
      { name, cluster: { server, "tls-server-name": tlsServerName, "certificate-authority-data": encode(ca) } },
    ],
    users: [
      {
        name: userName,
        user:
          "token" in user
            ? user
            : { "client-certificate-data": encode(user.cert), "client-key-data": encode(user.key) },
      },
    ],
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
    ca: decode(config?.clusters?.[0]?.cluster["certificate-authority-data"]),
    cert: decode(user?.["client-certificate-data"]),
    key: decode(user?.["client-key-data"]),
  };
}

/** Adds or replaces the entries of `added` by name and makes its context current. The rest stays, comments too. */
export function mergeKubeconfig(existing: string, added: string, path: string): string {
  const document = parseDocument(existing, { prettyErrors: false, compat: "yaml-1.1" });
  if (document.errors.length === 0 && document.contents === null) return added;
  const unusable = (why: string): Error =>
    new UsageError(`${path} is not a kubeconfig (${why}), so it was left as it is`);
  if (document.errors[0]) throw unusable(document.errors[0].code.toLowerCase().replaceAll("_", " "));
  if (!isMap(document.contents)) throw unusable("it is not a mapping");

  const incoming = parse(added) as Kubeconfig;
  for (const section of ["clusters", "users", "contexts"] as const) {
    if ((document.get(section) ?? null) === null) document.set(section, document.createNode([]));
    const list = document.get(section);
    if (!isSeq(list)) throw unusable(`${section} is not a list`);
    if (list.items.length === 0) list.flow = false;
    for (const entry of incoming[section]) {
      const at = list.items.findIndex((item) => isMap(item) && item.get("name") === entry.name);
      list.items[at < 0 ? list.items.length : at] = document.createNode(entry);
    }
  }
  document.set("current-context", incoming["current-context"]);
  return document.toString({ lineWidth: 0 });
}
