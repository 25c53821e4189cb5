// The control planes' side of `node/call.ts`.
import pLimit from "p-limit";
import { unlessNotFound } from "../../clients/http.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { nodePath, type KubeObject } from "../../clients/kube/objects.ts";
import { inCluster } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { ports } from "../../kubeadm/paths.ts";
import { nodeLeasesPath } from "../../node/agent-report.ts";
import { callAnnotation, type Call } from "../../node/call.ts";
import { shortList } from "../../short-list.ts";
import { isPlainAddress } from "../../spec/cidr.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { selfJoinedNodes } from "../../state/self-joined.ts";
import { encodeRecordOnOneLine } from "../../stored.ts";
import { allFinished, TimeoutError, waitUntilClear } from "../../wait.ts";
import { knock } from "./knock.ts";

interface Callee {
  readonly name: string;
  readonly address: string;
}

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** The self-joined nodes that have not been heard from since etcd was rebuilt, and whether their kubelets' ports answer. */
    readonly unheardNodes?: readonly (Callee & { readonly answers: boolean })[];
  }
}

/** A generation is numbered by its time, unless a wrong clock has put it ahead. A kubelet renews its Lease every 10 s. */
function rebuiltAt({ generation, controlPlanes, hosting }: ClusterState): number {
  const now = hosting?.time ?? Math.max(...controlPlanes.map(({ facts }) => facts?.time ?? 0));
  return generation * 1000 <= now ? generation * 1000 : now - 20_000;
}

async function unheardAmong<T extends Callee>(nodes: readonly T[], api: KubeClient, since: number): Promise<T[]> {
  const { items } = await api.list(
    nodeLeasesPath,
    ({ metadata, spec }: KubeObject & { spec?: { renewTime?: string } }) =>
      Date.parse(spec?.renewTime ?? "") > since ? [metadata.name] : [],
  );
  const heard = new Set(items.flat());
  return nodes.filter(({ name }) => !heard.has(name));
}

async function annotate(api: KubeClient, names: readonly string[], value: string | null): Promise<void> {
  const limit = pLimit(3);
  const patch = (name: string): Promise<void> =>
    api.patch(nodePath(name), { metadata: { annotations: { [callAnnotation]: value } } }).catch(unlessNotFound);
  await allFinished(names.map((name) => limit(patch, name)));
}

const holdSeconds = 5;

const callNodes = inCluster<{ from: string | undefined; nodes: readonly Callee[]; call: Call; since: number }>(
  "call-nodes",
  async ({ from, nodes, call, since }, { controlPlane, hostOf, timeout }) => {
    const api = await controlPlane.api();
    const names = nodes.map(({ name }) => name);
    await annotate(api, names, encodeRecordOnOneLine(call));
    const unheard = async (): Promise<string | undefined> => {
      const left = await unheardAmong(nodes, api, since);
      if (left.length === 0) return undefined;
      const addresses = left.map(({ address }) => address);
      if (from !== undefined) await knock(await hostOf(from), ports.kubelet, addresses, holdSeconds);
      return "some have not come";
    };
    // Those that do not come are named in a warning, and hold nothing up.
    await waitUntilClear(unheard, { ...timeout, seconds: timeout.seconds / 2, what: "the self-joined nodes" }).catch(
      (error: unknown) => {
        if (!(error instanceof TimeoutError)) throw error;
      },
    );
    await annotate(api, names, null);
  },
);

const endCalls = inCluster<readonly string[]>("end-calls", async (names, { controlPlane }) =>
  annotate(await controlPlane.api(), names, null),
);

/** Only a run calls, and only the pools in its file. So a rehearsal of a restore that is left running takes no node away. */
export function calledNodes(): Resource {
  /** A machine that is gone costs a wait, and so is tried once in a run. */
  const answers = new Map<string, boolean>();
  return {
    name: "self-join",
    async observe(state, { controlPlane, hostOf }) {
      const nodes = selfJoinedNodes(state).flatMap(({ kube: { name, address = "" } }) =>
        isPlainAddress(address) ? [{ name, address }] : [],
      );
      if (!state.api || state.generation === 0 || nodes.length === 0) return {};
      const unheard = await unheardAmong(nodes, await controlPlane.api(), rebuiltAt(state));
      // Those of a hosted cluster ask its gateway by themselves.
      if (state.hosting) return { unheardNodes: unheard.map((node) => ({ ...node, answers: true })) };
      const untried = unheard.map(({ address }) => address).filter((address) => !answers.has(address));
      const found = untried.length > 0 ? await knock(await hostOf(state.api.via), ports.kubelet, untried) : [];
      for (const address of untried) answers.set(address, found.includes(address));
      return { unheardNodes: unheard.map((node) => ({ ...node, answers: answers.get(node.address) === true })) };
    },
    diff(state) {
      const { api, hosting, generation, unheardNodes = [] } = state;
      if (!api?.notice || api.notice.generation < generation) return {};
      const nodes = unheardNodes.filter((node) => node.answers);
      const listOf = (some: readonly Callee[]): string => shortList(some.map(({ name }) => name));
      const reason = `${listOf(nodes)} must learn where the control planes are since etcd was rebuilt`;
      const [from, addresses] = hosting ? [undefined, []] : [api.via, state.backends];
      const input = { from, nodes, call: { ...api.notice, addresses }, since: rebuiltAt(state) };
      const leftOver = api.nodes
        .filter(({ name, annotations }) => callAnnotation in annotations && !nodes.some((node) => node.name === name))
        .map(({ name }) => name);
      const advice =
        "`keeladm apply` calls those whose port 10250 it can reach, and `kubectl delete node` removes one that is gone";
      return {
        changes: [
          ...(nodes.length > 0 ? [callNodes(undefined, input, { reason, once: true })] : []),
          ...(leftOver.length > 0 ? [endCalls(undefined, leftOver, { reason: "an earlier run was cut short" })] : []),
        ],
        warnings:
          unheardNodes.length > 0 ? [`not heard from since etcd was rebuilt: ${listOf(unheardNodes)}; ${advice}`] : [],
      };
    },
  };
}
