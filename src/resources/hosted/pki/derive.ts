// The Secret that a hosted control plane's pods mount. All of it follows from the cluster's keys and a recipe.
import { digestOf } from "../../../clients/host/files.ts";
import type { Subject } from "../../../clients/kube/authority.ts";
import { certificatesIn, expiryOf } from "../../../clients/kube/certificates.ts";
import { apiServerName, type KubeClient } from "../../../clients/kube/client.ts";
import { newKey } from "../../../clients/kube/key-pairs.ts";
import { renderKubeconfig } from "../../../clients/kube/kubeconfig.ts";
import type { Manifest } from "../../../clients/kube/objects.ts";
import { toYaml } from "../../../kubeadm/node-configuration.ts";
import { caChainName, encryptionConfigName, kubeadmPaths, ports } from "../../../kubeadm/paths.ts";
import { nameIn, objectIn, pathIn, type Place } from "../../../state/hosted/place.ts";
import { filesIn, readStore, secretData, type KeyFiles } from "../../../state/hosted/store.ts";
import { decodeRecord, encodeRecord } from "../../../stored.ts";

export interface Leaf extends Subject {
  readonly authority: "ca" | "etcd/ca" | "front-proxy-ca";
  /** Those who check it may know only a CA that has since been rotated. */
  readonly isChained?: boolean;
}

/** It is kept in the Secret, so that the upkeep can renew the certificates with no cluster file. */
export interface Recipe {
  /** By the names of their files. */
  readonly leaves: Readonly<Record<string, Leaf>>;
  readonly algorithm: string;
  readonly seconds: number;
  /** Where the controllers reach the API. */
  readonly server: string;
}

export const pkiName = (place: Place): string => nameIn(place, "pki");

const [recipeName, sourceName] = ["recipe.json", "source"];
/** The keys of etcd's CA and the front proxy's reach no pod that serves. */
const copied = ["ca.crt", "ca.key", "etcd/ca.crt", "front-proxy-ca.crt", "sa.key", "sa.pub", encryptionConfigName];

const sourceOf = (keys: KeyFiles, recipe: Recipe): string => digestOf([keys, recipe]);

/** It names its files, so that a component takes up a renewed certificate while it runs. */
function kubeconfigOf(name: string, server: string): string {
  const { pki, ca } = kubeadmPaths;
  return toYaml({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server, "tls-server-name": apiServerName, "certificate-authority": ca } }],
    users: [{ name, user: { "client-certificate": `${pki}/${name}.crt`, "client-key": `${pki}/${name}.key` } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  });
}

export async function derive(keys: KeyFiles, recipe: Recipe, now: number): Promise<KeyFiles> {
  const { issue } = await import("../../../clients/kube/authority.ts");
  const first = (name: string): string => certificatesIn(keys[`${name}.crt`] ?? "")[0] ?? "";
  const files = Object.fromEntries(Object.entries(keys).filter(([name]) => copied.includes(name)));
  for (const [name, { authority, isChained, ...subject }] of Object.entries(recipe.leaves)) {
    const issuer = { certificate: first(authority), key: keys[`${authority}.key`] ?? "" };
    const { certificate, key } = await issue(
      subject,
      newKey(recipe.algorithm),
      { now, seconds: recipe.seconds },
      issuer,
    );
    files[`${name}.crt`] = certificate + ((isChained && keys[caChainName]) || "");
    files[`${name}.key`] = key;
  }
  const admin = {
    name: "admin",
    userName: "admin",
    server: `https://127.0.0.1:${ports.api}`,
    ca: keys["ca.crt"] ?? "",
  };
  return {
    ...files,
    "signer.crt": first("ca"),
    "admin.conf": renderKubeconfig({
      ...admin,
      user: { cert: files["admin.crt"] ?? "", key: files["admin.key"] ?? "" },
    }),
    "controller-manager.conf": kubeconfigOf("controller-manager", recipe.server),
    "scheduler.conf": kubeconfigOf("scheduler", recipe.server),
    [recipeName]: encodeRecord(recipe),
    [sourceName]: sourceOf(keys, recipe),
  };
}

export const recipeIn = (files: KeyFiles): Recipe => decodeRecord(files[recipeName] ?? "", "the certificates' recipe");

export const expiriesIn = (files: KeyFiles, { leaves }: Recipe): [name: string, expiresAt: number][] =>
  Object.keys(leaves).map((name) => [name, expiryOf(files[`${name}.crt`] ?? "")]);

/** Why the files must be made anew, if they must. As on hosts, certificates are renewed when a third of their life is left. */
export function staleness(files: KeyFiles, keys: KeyFiles, recipe: Recipe, now: number): string | undefined {
  if (files[sourceName] === undefined) return "its pods have no certificates";
  if (files[sourceName] !== sourceOf(keys, recipe)) return "the keys, or the names in its certificates, have changed";
  const expiry = Math.min(...expiriesIn(files, recipe).map(([, time]) => time));
  if (expiry < now) return "its certificates have expired";
  return expiry - now < (recipe.seconds * 1000) / 3 ? "its certificates are near their end" : undefined;
}

/**
 * Writes the Secret anew, unless `choose` gives no recipe. It is read before the keys, so of two writers the one that may
 * have read older keys fails.
 */
export async function reissue(
  hosting: KubeClient,
  place: Place,
  choose: (files: KeyFiles, keys: KeyFiles) => Recipe | undefined,
): Promise<boolean> {
  const path = pathIn(place, "Secret", pkiName(place));
  const before = await hosting.get<Manifest>(path);
  const { keys } = await readStore(hosting, place);
  const recipe = choose(filesIn(before), keys);
  if (!recipe) return false;
  const data = secretData(await derive(keys, recipe, Date.now()));
  await (before
    ? hosting.send({ method: "PUT", path, body: { ...before, data } })
    : hosting.apply(objectIn(place, "Secret", pkiName(place), { data })));
  return true;
}
