// Turning the encryption of Secrets on in a running cluster. No API server may write what another cannot yet read.
import { randomBytes } from "node:crypto";
import pLimit from "p-limit";
import { writeFiles, type HostFile } from "../../clients/host/files.ts";
import { run } from "../../clients/host/run.ts";
import { unlessNotFound } from "../../clients/http.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import type { KubeObject } from "../../clients/kube/objects.ts";
import { inCluster, onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import {
  encryptionConfiguration,
  encryptionFlag,
  encryptsSecrets,
  hasEncryptionFlag,
  withEncryptionMode,
  type EncryptionMode,
} from "../../kubeadm/encryption.ts";
import { encryptionConfigPath } from "../../kubeadm/paths.ts";
import { restartComponents } from "../../node/components.ts";
import { readExisting } from "../../node/named-files.ts";
import { nodePaths } from "../../node/paths.ts";
import { printFile, type Probe } from "../../node/probes.ts";
import { hasJoined, silenceAmong, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import type { Problem } from "../../state/problem.ts";
import { allFinished } from "../../wait.ts";

declare module "../../node/facts.ts" {
  interface Facts {
    /** What its file for the key of Secrets lets an API server do. */
    readonly encryptionMode: EncryptionMode | undefined;
    /** What its API server is known to do. Set only until every Secret has been encrypted. */
    readonly encryptionStep: EncryptionMode | undefined;
  }
}

export const encryptionProbe: Probe = {
  commands: {
    // Only the name of the first provider leaves the host.
    firstProvider: `[[ -e ${encryptionConfigPath} ]] && { read -r -d "" text <${encryptionConfigPath}
      [[ $text =~ -\\ (identity|secretbox): ]] && echo "\${BASH_REMATCH[1]}"; }`,
    encryptionStep: printFile(nodePaths.encryptionStep),
  },
  parse: (text) => ({
    encryptionMode: { identity: "reads", secretbox: "writes" }[text("firstProvider")],
    encryptionStep: text("encryptionStep") || undefined,
  }),
};

export const encryptionStepFile = (step: EncryptionMode): HostFile => ({
  path: nodePaths.encryptionStep,
  content: step,
});

/** The first that has a key gives it, so a run that was cut short goes on with the same one. */
const shareSecretsKey = inCluster<readonly string[]>("share-secrets-key", async (names, { hostOf }) => {
  const hosts = await allFinished(names.map(hostOf));
  const [existing] = (await allFinished(hosts.map((host) => readExisting(host, [encryptionConfigPath])))).flat();
  const content = withEncryptionMode(existing?.content.toString() ?? encryptionConfiguration(randomBytes(32)), "reads");
  for (const host of hosts)
    await writeFiles(host, [{ path: encryptionConfigPath, content }, encryptionStepFile("reads")]);
});

const encryptNewSecrets = onHost("encrypt-new-secrets", async (host, _input, { timeout }) => {
  const content = withEncryptionMode(await run(host, ["cat", encryptionConfigPath]), "writes");
  await writeFiles(host, [encryptionStepFile("reads"), { path: encryptionConfigPath, content }]);
  await restartComponents(host, ["kube-apiserver"], timeout);
  await writeFiles(host, [encryptionStepFile("writes")]);
});

/** An API server stores an object anew, though nothing in it has changed, if it finds it stored in an outdated way. */
export async function rewriteSecrets(api: KubeClient): Promise<void> {
  const { items } = await api.list(
    "/api/v1/secrets",
    ({ metadata }: KubeObject) => `/api/v1/namespaces/${metadata.namespace}/secrets/${metadata.name}`,
  );
  const limit = pLimit(3);
  const rewrite = (path: string): Promise<void> => api.patch(path, {}).catch(unlessNotFound);
  await allFinished(items.map((path) => limit(rewrite, path)));
}

const encryptOldSecrets = inCluster<readonly string[]>("encrypt-old-secrets", async (names, context) => {
  await rewriteSecrets(await context.controlPlane.api());
  for (const name of names) await run(await context.hostOf(name), ["rm", "-f", nodePaths.encryptionStep]);
});

const membersOf = ({ controlPlanes }: ClusterState): ListedNode[] => controlPlanes.filter(hasJoined);

const lacksFlag = ({ record }: ListedNode): boolean =>
  record?.controlPlane !== undefined && !encryptsSecrets(record.controlPlane);

const hasOwnKey = (node: ListedNode): boolean =>
  lacksFlag(node) && node.record?.controlPlane !== undefined && hasEncryptionFlag(node.record.controlPlane);

export const ownKeyProblem: Problem = {
  message: `the API server has an ${encryptionFlag} of your own, and keeladm's key could not read its Secrets`,
  hint: "Put the flag back, and leave encryptSecrets out.",
  unsafe: true,
};

const isReadOnly = ({ facts }: ListedNode): boolean =>
  facts?.encryptionMode === "reads" || facts?.encryptionStep === "reads";

/** An API server that is left out could not read what the others then write. */
function leftOutProblems({ controlPlanes, api }: ClusterState): Problem[] {
  const unlisted = (api?.nodes ?? []).filter(
    ({ name, controlPlane }) => controlPlane && !controlPlanes.some((node) => node.name === name),
  );
  return [
    ...silenceAmong(controlPlanes),
    ...unlisted.map(({ name }) => ({
      host: name,
      message: "this control plane is not in the file, and could not read encrypted Secrets",
      hint: "List it or prune it, and then turn encryptSecrets on.",
      unsafe: true,
    })),
  ];
}

/** It comes before any API server gets the flag, and needs no API, since a repair may give one the flag. */
export const secretsKey: Resource = {
  name: "pki",
  diff(state) {
    const members = membersOf(state);
    if (!state.safeguards.encryptSecrets || !members.some(lacksFlag)) return {};
    if (members.some(hasOwnKey)) return { problems: [ownKeyProblem] };
    const isShared = members.every(({ facts }) => facts?.encryptionStep === "reads");
    const reason = "every API server must be able to read encrypted Secrets before any writes one";
    const names = members.map(({ name }) => name);
    return {
      changes: isShared ? [] : [shareSecretsKey(undefined, names, { reason })],
      problems: leftOutProblems(state),
    };
  },
};

/** It comes after every API server has the flag. */
export const encryptedWrites: Resource = {
  name: "pki",
  diff(state) {
    const members = state.safeguards.encryptSecrets ? membersOf(state) : [];
    const due = members.some(lacksFlag) ? members : members.filter(isReadOnly);
    const description = {
      reason: "its API server still stores Secrets as plain text",
      restarts: ["kube-apiserver"],
      disrupts: ["api"],
    } as const;
    return {
      changes: due.map((node) => encryptNewSecrets(node, undefined, description)),
      problems: due.length > 0 ? leftOutProblems(state) : [],
    };
  },
};

export const encryptedSecrets: Resource = {
  name: "pki",
  diff(state) {
    const members = state.safeguards.encryptSecrets ? membersOf(state) : [];
    if (!members.some((node) => lacksFlag(node) || isReadOnly(node) || node.facts?.encryptionStep)) return {};
    const names = members.map(({ name }) => name);
    const reason = "the Secrets that were stored as plain text are stored anew";
    return { changes: [encryptOldSecrets(undefined, names, { reason })], problems: leftOutProblems(state) };
  },
};
