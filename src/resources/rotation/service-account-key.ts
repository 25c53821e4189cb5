import { createPrivateKey } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { unlessNotFound } from "../../clients/http.ts";
import { publicKeysIn } from "../../clients/kube/certificates.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import type { KubeObject } from "../../clients/kube/objects.ts";
import { rollOut } from "../../clients/kube/roll-out.ts";
import { onHost } from "../../engine/change.ts";
import { mergeDiffs, type Resource } from "../../engine/resource.ts";
import { isMember, reachedNodes } from "../../state/cluster-state.ts";
import { keyIdOf, keyLike, privatePem, publicPem } from "../../clients/kube/key-pairs.ts";
import { describeMove, selfJoinedMoves } from "./node-moves.ts";
import { nodeProblems, ownFlagProblems } from "./obstacles.ts";
import { renewTokens } from "./renew-tokens.ts";
import { apiServerRestart, type KeyFiles, type NewKeys, type Rotation } from "./rotation.ts";
import { progressOf } from "./standing.ts";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** The Secrets that hold a service account's token. They are read only while its key is rotated. */
    readonly tokenSecrets?: readonly KubeObject["metadata"][];
  }
}

/** Kubernetes' clients read their token's file again once a minute. */
const rereadSeconds = 70;

/** The key that signs comes first. */
export function newSigningKey(old: KeyFiles): NewKeys {
  const key = keyLike(createPrivateKey(old["sa.key"] ?? ""));
  const [before, after] = [`${old["sa.pub"]?.trim()}\n`, publicPem(key)];
  return {
    id: keyIdOf(after),
    files: {
      trusted: { "sa.pub": before + after },
      switched: { "sa.pub": after + before, "sa.key": privatePem(key) },
      dropped: { "sa.pub": after },
    },
  };
}

async function listTokenSecrets(api: KubeClient): Promise<KubeObject["metadata"][]> {
  const pick = ({ metadata: { namespace, name } }: KubeObject): KubeObject["metadata"] => ({ namespace, name });
  return (await api.list("/api/v1/secrets", pick, { fieldSelector: "type=kubernetes.io/service-account-token" })).items;
}

const renewNodeTokens = onHost<string>("renew-tokens", async (host, keyId, { timeout, emit }) => {
  const text = await renewTokens(host, keyId, timeout);
  if (text) emit({ type: "warning", text });
});

/** For a node that has outlived a rotation which a restore took back, or has missed one. */
export const podTokens: Resource = {
  name: "pki",
  diff(state) {
    const [key] = publicKeysIn(
      state.hosting?.store?.keys["sa.pub"] ?? state.controlPlanes.find(isMember)?.facts?.tokenKeys ?? "",
    );
    if (!key || progressOf("service-account-key", state).some(Boolean)) return {};
    const id = keyIdOf(key);
    const description = describeMove("its pods have tokens of another key than the control planes have");
    return {
      changes: reachedNodes(state)
        .filter((node) => isMember(node) && (node.facts.renewedTokens || id) !== id)
        .map((node) => renewNodeTokens(node, id, description)),
    };
  },
};

export const serviceAccountRotation: Rotation = {
  key: "service-account-key",
  noun: "key of the service accounts",
  reads: { needed: ["sa.key", "sa.pub"] },
  make: newSigningKey,
  restarts: { trusted: apiServerRestart, switched: apiServerRestart, dropped: apiServerRestart },
  problems: (state) => [
    ...nodeProblems(state),
    ...ownFlagProblems(state, /^service-account-(key-file|private-key-file|signing-)/, () => false),
  ],
  observe: async (_, { controlPlane }) => ({ tokenSecrets: await listTokenSecrets(await controlPlane.api()) }),

  announce: {
    kind: "renew-token-secrets",
    describe: ({ tokenSecrets = [] }) => ({
      reason: "each Secret that holds a token gets a new one, which those who have copied it must fetch",
      removes: tokenSecrets.length > 0,
      destroys: tokenSecrets.map(({ namespace, name }) => `the token in the Secret ${namespace}/${name}`),
    }),
    // The controller manager fills in a token that is missing.
    async run({ controlPlane }) {
      const api = await controlPlane.api();
      for (const { namespace, name } of await listTokenSecrets(api))
        await api
          .patch(`/api/v1/namespaces/${namespace}/secrets/${name}`, { data: { token: null } })
          .catch(unlessNotFound);
    },
  },

  moveNodes(state, id = "") {
    const reason = "its pods get new tokens";
    const due = reachedNodes(state).filter((node) => isMember(node) && !(id && node.facts.renewedTokens === id));
    return mergeDiffs([
      { changes: due.map((node) => renewNodeTokens(node, id, describeMove(reason))) },
      selfJoinedMoves(state, { kind: "renew-tokens", subject: id }, reason),
    ]);
  },

  settle: {
    kind: "end-old-tokens",
    describe: ({ cluster }) => ({
      reason: `pods get ${rereadSeconds} s to read their new tokens, and the old are refused from the next step on`,
      restarts: cluster.network.cni.name === "calico" ? ["calico-node"] : [],
      removes: true,
      destroys: ["any token from `kubectl create token`"],
    }),
    async run({ controlPlane, signal }) {
      // It gives its CNI plugin a token of its own, which it renews only after hours.
      const calico = "/apis/apps/v1/namespaces/calico-system/daemonsets/calico-node";
      await rollOut(await controlPlane.api(), calico).catch(unlessNotFound);
      await sleep(rereadSeconds * 1000, undefined, { signal });
    },
  },
};
