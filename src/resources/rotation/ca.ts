import { writeFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import { unlessNotFound } from "../../clients/http.ts";
import { deleteBootstrapTokens } from "../../clients/kube/bootstrap-token.ts";
import { caCertHash, certificatesIn, expiryOf } from "../../clients/kube/certificates.ts";
import { publishCa } from "../../clients/kube/cluster-info.ts";
import { systemPath } from "../../clients/kube/objects.ts";
import { rollOut } from "../../clients/kube/roll-out.ts";
import type { ChangeContext } from "../../engine/context.ts";
import { addedFlagsPatch } from "../../kubeadm/node-configuration.ts";
import { caChainName, componentsButEtcd, kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { rewriteStaticPod } from "../../node/restart.ts";
import { clusterTime } from "../../state/cluster-state.ts";
import {
  describeKubeconfig,
  hasExpired,
  readKubeconfigs,
  withdrawKubeconfig,
  type IssuedKubeconfig,
} from "../../state/kubeconfigs.ts";
import { editsOf } from "../control-plane/edits.ts";
import { authorityKeys, issueCertificates } from "../pki/renew-certificates.ts";
import { caMoves } from "./node-ca.ts";
import { nodeProblems, ownFlagProblems } from "./obstacles.ts";
import { folderOf } from "./progress.ts";
import type { KeyFiles, NewKeys, Rotation } from "./rotation.ts";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** Those that have not expired. They are read only while the CA is rotated. */
    readonly kubeconfigs?: readonly IssuedKubeconfig[];
  }
}

const authorities = ["ca", "etcd/ca", "front-proxy-ca"];
/** A pod that has run through more rotations than this must be restarted. */
const longestChain = 4;

// The controller manager refuses to sign with a file that holds two CAs. So for that time it is given one of its own.
const signerName = `${folderOf("ca").slice(kubeadmPaths.pki.length + 1)}/signer.crt`;
const signerPatchPath = `${nodePaths.patches}/kube-controller-manager+json.json`;

/** Of two CAs in one file, kubeadm signs with the first. */
export async function newAuthorities(old: KeyFiles, now: number): Promise<NewKeys> {
  // Loaded only now, since it is large and an agent never needs it.
  const { successorOf } = await import("./new-authority.ts");
  const files: Record<keyof NewKeys["files"], Record<string, string>> = { trusted: {}, switched: {}, dropped: {} };
  let id = "";
  for (const name of authorities) {
    const [certificate = "", ...others] = certificatesIn(old[`${name}.crt`] ?? "");
    const next = await successorOf({ certificate, key: old[`${name}.key`] ?? "" }, now);
    files.trusted[`${name}.crt`] = [certificate, ...others, next.certificate].join("");
    files.switched[`${name}.crt`] = [next.certificate, certificate, ...others].join("");
    files.switched[`${name}.key`] = next.key;
    files.dropped[`${name}.crt`] = next.certificate;
    if (name !== "ca") continue;
    const chain = [
      next.crossCertificate,
      ...certificatesIn(old[caChainName] ?? "").filter((pem) => expiryOf(pem) > now),
    ];
    Object.assign(files.switched, {
      [signerName]: next.certificate,
      [caChainName]: chain.slice(0, longestChain).join(""),
    });
    id = caCertHash(next.certificate);
  }
  return { id, files };
}

const printFirstCa = ["sed", `/END CERTIFICATE/q`, kubeadmPaths.ca] as const;

async function renewAndRestart(host: Host, restart: () => Promise<void>): Promise<void> {
  await issueCertificates(host);
  await restart();
  await run(host, ["rm", "-f", nodePaths.restartDue]);
}

const readAuthority = async ({ controlPlane }: ChangeContext, name: string): Promise<string> =>
  certificatesIn((await controlPlane.readKeys([`${kubeadmPaths.pki}/${name}.crt`]))[0]?.content ?? "")[0] ?? "";

export const caRotation: Rotation = {
  key: "ca",
  noun: "CAs",
  reads: { needed: authorities.flatMap((name) => [`${name}.crt`, `${name}.key`]), optional: [caChainName] },
  make: newAuthorities,
  // etcd loads its certificates for each connection, and its CA only as it starts.
  restarts: {
    trusted: ["etcd", "kube-apiserver", "kube-controller-manager"],
    switched: componentsButEtcd,
    dropped: ["etcd", ...componentsButEtcd],
  },
  around: {
    async trusted(host, { install, restart }, timeout) {
      const signer = `${kubeadmPaths.pki}/${signerName}`;
      await writeFiles(host, [
        { path: signer, content: await run(host, printFirstCa), mode: 0o644 },
        { path: signerPatchPath, content: addedFlagsPatch([`--cluster-signing-cert-file=${signer}`]) },
      ]);
      await rewriteStaticPod(host, "kube-controller-manager", timeout);
      await install().then(restart);
    },
    switched: (host, { install, restart }) => install().then(() => renewAndRestart(host, restart)),
    async dropped(host, { install, restart }, timeout) {
      await install().then(() => renewAndRestart(host, restart));
      await run(host, ["rm", "-f", signerPatchPath]);
      await rewriteStaticPod(host, "kube-controller-manager", timeout);
    },
  },

  problems: (state) => [
    ...nodeProblems(state),
    ...ownFlagProblems(
      state,
      /(^|-)(ca-?file|cert-?file|key-?file|client-certificate|client-key|certificate-authority)$/,
      isOtherKey,
    ),
    ...state.controlPlanes
      .filter((node) => editsOf("kube-controller-manager", node, state).length > 0)
      .map(({ name }) => ({
        host: name,
        message: "kube-controller-manager.yaml has edits that the file lacks, and would be written anew",
        hint: "Move them into the file, and run `keeladm apply`.",
        unsafe: true,
      })),
    ...state.controlPlanes.flatMap(({ name, facts }) =>
      authorityKeys
        .filter((path) => facts && !facts.kubernetesFiles.includes(path))
        .map((path) => ({
          host: name,
          message: `it lacks ${path}; an external CA is rotated by its owner`,
          unsafe: true,
        })),
    ),
  ],

  async observe(state, { controlPlane }) {
    const now = clusterTime(state);
    return { kubeconfigs: (await readKubeconfigs(await controlPlane.api())).filter((each) => !hasExpired(each, now)) };
  },

  announce: {
    kind: "publish-ca",
    describe: ({ cluster }) => ({
      reason: "nodes that join learn the new CA",
      removes: true,
      destroys: ["every bootstrap token, and with it any user data or join command"],
      restarts: cluster.metrics?.enabled ? ["metrics-server"] : [],
    }),
    async run(context) {
      const api = await context.controlPlane.api();
      await publishCa(api, await readAuthority(context, "ca"));
      // Each was handed out with the old CA, and would make a node that goes on trusting that.
      await deleteBootstrapTokens(api);
      // It checks the kubelets' certificates against the CA that it has read at its start.
      await rollOut(api, "/apis/apps/v1/namespaces/kube-system/deployments/metrics-server").catch(unlessNotFound);
    },
  },

  moveNodes: caMoves,

  settle: {
    kind: "end-old-credentials",
    describe: ({ kubeconfigs = [] }, id) => ({
      reason: "what the old CA has signed is refused from the next step on; `keeladm kubeconfig` issues new ones",
      removes: true,
      destroys: [
        ...kubeconfigs.filter(({ authority }) => authority !== id).map(describeKubeconfig),
        "any copy of admin.conf",
        "any other client certificate",
      ],
    }),
  },

  async finish(context, id) {
    const api = await context.controlPlane.api();
    // Extension API servers trust what is in here, and API servers only ever add to it.
    await api.patch(systemPath("configmaps/extension-apiserver-authentication"), {
      data: {
        "client-ca-file": await readAuthority(context, "ca"),
        "requestheader-client-ca-file": await readAuthority(context, "front-proxy-ca"),
      },
    });
    for (const record of await readKubeconfigs(api)) if (record.authority !== id) await withdrawKubeconfig(api, record);
  },
};

/** These are for other parties' certificates, or are keeladm's own doing. */
function isOtherKey(name: string, value: string): boolean {
  return /^(oidc|service-account)-/.test(name) || value === kubeadmPaths.ca;
}
