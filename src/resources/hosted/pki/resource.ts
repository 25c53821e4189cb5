import { randomBytes } from "node:crypto";
import { unlessNotFound } from "../../../clients/http.ts";
import { newKey, privatePem, publicPem } from "../../../clients/kube/key-pairs.ts";
import { inHosting } from "../../../engine/change.ts";
import type { HostingCluster } from "../../../engine/control-plane.ts";
import type { Resource } from "../../../engine/resource.ts";
import { encryptionConfiguration } from "../../../kubeadm/encryption.ts";
import { encryptionConfigName } from "../../../kubeadm/paths.ts";
import { findObject } from "../../../state/hosted/hosting.ts";
import { pathIn } from "../../../state/hosted/place.ts";
import { listHostedPods } from "../../../state/hosted/pods.ts";
import { filesIn, storeName, storeObject, type HostedRecord, type KeyFiles } from "../../../state/hosted/store.ts";
import { notCreated } from "../../../state/problem.ts";
import { changesKeys, hostedResource, type HostedState } from "../hosted-state.ts";
import { recordedFilesOf, type DesiredHosting } from "../objects/wanted.ts";
import { pkiName, reissue, staleness, type Recipe } from "./derive.ts";
import { recipeOf, secondsOf } from "./recipe.ts";

const authorityNames = { ca: "kubernetes", "etcd/ca": "etcd-ca", "front-proxy-ca": "front-proxy-ca" };

/** Those that control planes on hosts share. */
export async function newKeys(algorithm: string, seconds: number): Promise<KeyFiles> {
  const { signAuthority } = await import("../../../clients/kube/authority.ts");
  const signing = newKey(algorithm);
  const keys: Record<string, string> = {
    "sa.key": privatePem(signing),
    "sa.pub": publicPem(signing),
    [encryptionConfigName]: encryptionConfiguration(randomBytes(32)),
  };
  for (const [name, commonName] of Object.entries(authorityNames)) {
    const key = newKey(algorithm);
    keys[`${name}.key`] = privatePem(key);
    keys[`${name}.crt`] = await signAuthority(commonName, key, { now: Date.now(), seconds });
  }
  return keys;
}

const createKeys = inHosting<{ record: HostedRecord; recipe: Recipe; seconds: number }>(
  "create-keys",
  async ({ api, place }, { record, recipe, seconds }) => {
    // Created, and never applied: that would replace the keys of a cluster that has been made meanwhile.
    const body = storeObject(place, { record, keys: await newKeys(recipe.algorithm, seconds) });
    await api.send({ method: "POST", path: pathIn(place, "Secret"), body });
    await reissue(api, place, () => recipe);
  },
);

/** `newUid` is the cluster's, should this run turn out to create it. */
export const hostedKeys = (desired: DesiredHosting, newUid: string): Resource =>
  hostedResource("pki", (state) => {
    const { hosting, place, uid = newUid } = state;
    if (hosting.store) return {};
    // Rule 2: new keys would not open what a volume holds.
    if (hosting.objects.some(({ kind }) => kind === "PersistentVolumeClaim")) {
      const message = `${place.namespace} has volumes of ${place.cluster}, and not its Secret ${storeName(place)}`;
      const hint = "Put the Secret back, use `keeladm restore BACKUP`, or start anew after `keeladm destroy`.";
      return { problems: [{ message, hint, unsafe: true }] };
    }
    const input = {
      record: { ...state.record, uid, files: recordedFilesOf(state, desired) },
      recipe: recipeOf(state),
      seconds: secondsOf(state, "caCertificateValidityPeriod"),
    };
    return { changes: [createKeys(undefined, input, { reason: "the cluster has no keys yet" })] };
  });

/** A kubelet looks at a pod's Secrets once a minute, or when the pod changes. */
async function refreshPods({ api, place }: HostingCluster): Promise<void> {
  const metadata = { annotations: { "keeladm/certificates": new Date().toISOString() } };
  for (const { name } of await listHostedPods(api, place))
    await api.patch(pathIn(place, "Pod", name), { metadata }).catch(unlessNotFound);
}

/** Every component reads its certificates while it runs, so nothing restarts. */
const renewCertificates = inHosting<Recipe>("renew-certificates", async (hosting, recipe) => {
  await reissue(hosting.api, hosting.place, () => recipe);
  await refreshPods(hosting);
});

export const certificateFilesOf = ({ hosting, place }: HostedState): KeyFiles =>
  filesIn(findObject(hosting, "Secret", pkiName(place)));

export const hostedCertificates: Resource = hostedResource("pki", (state) => {
  const { hosting, keys } = state;
  const recipe = recipeOf(state);
  const reason = hosting.store && staleness(certificateFilesOf(state), keys, recipe, hosting.time);
  return reason ? { changes: [renewCertificates(undefined, recipe, { reason, waits: changesKeys(state) })] } : {};
});

/** For `certs renew`. */
export const renewedHostedCertificates: Resource = hostedResource("pki", (state) =>
  state.hosting.store
    ? {
        changes: [
          renewCertificates(undefined, recipeOf(state), { reason: "new certificates were asked for", once: true }),
        ],
      }
    : { problems: [notCreated(state.cluster)] },
);
