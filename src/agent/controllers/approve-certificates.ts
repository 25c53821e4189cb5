import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { isIP } from "node:net";
import { hasStatus } from "../../clients/http.ts";
import { vettedGroup } from "../../clients/kube/bootstrap-token.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { Mirror } from "../../clients/kube/mirror.ts";
import {
  nodesPath,
  signingRequestsPath,
  summariseNode,
  type KubeObject,
  type Node,
} from "../../clients/kube/objects.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import type { AgentConfig } from "../../node/records.ts";
import { readInventory } from "../../state/inventory.ts";
import type { ApiAccess } from "../api.ts";
import type { Log } from "../log.ts";
import { keepMirrors } from "../persistently.ts";
import { Rounds } from "../rounds.ts";
import { clientRefusal, nodeNameOf, servingRefusal, type KnownNode, type Surroundings } from "./judge-request.ts";

const signers = { client: "kubernetes.io/kube-apiserver-client-kubelet", serving: "kubernetes.io/kubelet-serving" };
/** How long a kubelet has, from its certificate on, to register its Node before the name is free again. */
const registeringMs = 120_000;
const retrySeconds = 2;

interface SigningRequest extends KubeObject {
  readonly spec: {
    readonly request: string;
    readonly signerName: string;
    readonly username: string;
    readonly groups?: readonly string[];
  };
  readonly status: { readonly conditions?: readonly { readonly type: string; readonly lastUpdateTime?: string }[] };
}

const isPending = ({ status }: SigningRequest): boolean => !status.conditions?.length;

const isJustApproved = ({ status }: SigningRequest): boolean =>
  status.conditions?.some(
    ({ type, lastUpdateTime = "" }) => type === "Approved" && Date.now() - Date.parse(lastUpdateTime) < registeringMs,
  ) ?? false;

type Settings = NonNullable<AgentConfig["approves"]> & Pick<AgentConfig, "podCIDRs">;

/** Approves or denies the requests of kubelets and of keeladm's join tokens, until `signal` ends it. */
export async function approveCertificates(
  settings: Settings,
  access: ApiAccess,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  const isOurs = ({ spec }: SigningRequest): boolean =>
    spec.signerName === signers.client
      ? spec.groups?.includes(vettedGroup) === true
      : spec.signerName === signers.serving && settings.serving;
  const rounds = new Rounds();
  const pending = new Mirror({
    path: signingRequestsPath,
    pick: (request: SigningRequest) => (isOurs(request) && isPending(request)) || undefined,
    onChange: rounds.ask,
  });

  /** The requests are read anew, since the watch may not yet show what the last round approved. */
  async function decide(api: KubeClient): Promise<void> {
    // Loaded only now, since it is large and most agents never need it.
    const { parseRequest } = await import("./certificate-request.ts");
    const isRelevant = (request: SigningRequest): boolean =>
      isPending(request) ? isOurs(request) : request.spec.signerName === signers.client && isJustApproved(request);
    const listed = await api.list(signingRequestsPath, (request: SigningRequest) =>
      isRelevant(request) ? [request] : [],
    );
    const requests = listed.items.flat().map((request) => ({ request, asked: parseRequest(request.spec.request) }));
    const surroundings = await readSurroundings(api, settings);
    const justGiven = new Set(
      requests.flatMap(({ request, asked }) => (!isPending(request) && asked && nodeNameOf(asked)) || []),
    );

    for (const { request, asked } of requests.filter((each) => isPending(each.request))) {
      const { username, signerName } = request.spec;
      let refusal: string | undefined = "it cannot be read, or not in one way alone";
      if (asked && signerName === signers.serving) refusal = servingRefusal(username, asked, surroundings);
      else if (asked) {
        refusal = clientRefusal(asked, surroundings, justGiven);
        justGiven.add(nodeNameOf(asked) ?? "");
      }
      await answer(api, request, refusal);
      log(`${refusal ? "denied" : "approved"} ${request.metadata.name} of ${username}${refusal ? `: ${refusal}` : ""}`);
    }
  }

  await Promise.all([
    rounds.run(async () => (pending.items.size > 0 ? access(decide, signal) : undefined), retrySeconds, signal, log),
    keepMirrors([pending], access, signal, log),
  ]);
}

/** With its resourceVersion, the answer cannot reach another request that has since taken the name. */
async function answer(api: KubeClient, request: SigningRequest, refusal: string | undefined): Promise<void> {
  const verdict = refusal ? { type: "Denied", message: refusal } : { type: "Approved" };
  const body = { ...request, status: { conditions: [{ ...verdict, status: "True", reason: "keeladm" }] } };
  const path = `${signingRequestsPath}/${encodeURIComponent(request.metadata.name)}/approval`;
  await api.send({ method: "PUT", path, body }).catch((error: unknown) => {
    if (!hasStatus(error, 404, 409)) throw error;
  });
}

function knownNode(node: Node): KnownNode {
  const { name, notReady, controlPlane } = summariseNode(node);
  const claims = (node.status.addresses ?? []).map(({ address }) => address);
  return { name, isReady: notReady === undefined, isControlPlane: controlPlane, claims };
}

async function readSurroundings(api: KubeClient, settings: Settings): Promise<Surroundings> {
  const [{ items: nodes }, { entries }] = await Promise.all([api.list(nodesPath, knownNode), readInventory(api)]);
  const certificate = new X509Certificate(await readFile(`${kubeadmPaths.pki}/apiserver.crt`));
  const isApiServer = (value: string): boolean =>
    (isIP(value) ? certificate.checkIP(value) : certificate.checkHost(value)) !== undefined;
  return { ...settings, nodes, entries, isApiServer };
}
