import type { Host } from "../../clients/host/host.ts";
import { dialFrom } from "../../clients/host/tunnel.ts";
import { HttpClient, using } from "../../clients/http.ts";
import { apiServerName } from "../../clients/kube/client.ts";
import type { Resource } from "../../engine/resource.ts";
import type { Gateway } from "../../kubeadm/hosted/gateway.ts";
import type { Member } from "../../kubeadm/node-configuration.ts";
import { ports } from "../../kubeadm/paths.ts";
import type { ClusterState, KnownNode } from "../../state/cluster-state.ts";
import type { Problem } from "../../state/problem.ts";
import { knock } from "./knock.ts";

/** A firewall may hide etcd from a host that is not yet one of its nodes, but hardly the API. */
function servesApi(
  from: Host,
  { host, port, serverName }: Omit<Gateway, "localAddress">,
  ca: string,
): Promise<boolean> {
  const client = new HttpClient("the API server", () => dialFrom(from, host, port), { ca, servername: serverName });
  return using(client, () => client.text({ path: "/readyz", seconds: 3 })).then(Boolean, () => false);
}

/** `from` is a control plane, which can reach them, and `ca` is the cluster's. */
async function livingMemberProblems(from: Host, members: readonly Member[], ca: string): Promise<Problem[]> {
  const addresses = members.map(({ address }) => address);
  const [knocked, serving] = await Promise.all([
    knock(from, ports.etcdPeer, addresses),
    Promise.all(
      addresses.map((address) => servesApi(from, { host: address, port: ports.api, serverName: apiServerName }, ca)),
    ),
  ]);
  return members
    .filter(({ address }, index) => knocked.includes(address) || serving[index])
    .map(({ name, address }) => ({
      host: name,
      message: `an old etcd member still answers at ${address}`,
      hint: "Shut it down first. Two histories of one cluster cannot be merged.",
      unsafe: true,
    }));
}

async function livingPodProblems(from: Host, { gateway, ca }: OldMembers): Promise<Problem[]> {
  if (!gateway || !(await servesApi(from, gateway, ca))) return [];
  const hint =
    "Stop it first: set `replicas: 0` in its file, and apply that. Two histories of one cluster cannot be merged.";
  return [{ message: `the hosted control plane still answers as ${gateway.serverName}`, hint, unsafe: true }];
}

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** One for each member of the etcd that is given up, and that still answers. */
    readonly livingMembers?: readonly Problem[];
  }
}

export interface OldMembers {
  /** The control plane that asks after them. */
  readonly from: string;
  readonly members: readonly Member[];
  readonly ca: string;
  /** Set if they were hosted. */
  readonly gateway?: Gateway | undefined;
}

type Located = Pick<KnownNode, "name" | "address">;

/** One for each address but those `spared`, under the last name that it is known by. A balancer knows only addresses. */
export function membersAmong(
  backends: readonly string[],
  named: readonly Located[],
  spared: readonly Located[],
): Member[] {
  const known = [...backends.map((address) => ({ name: address, address })), ...named];
  const members = new Map<string, Member>();
  for (const { name, address } of known)
    if (address && !spared.some((node) => node.address === address)) members.set(address, { name, address });
  return [...members.values()];
}

/**
 * Rule 10: an old member that still runs would go on serving its own history beside the new one. They are asked before
 * each stage, since one may boot while the user reads the plan.
 */
export const stoppedOldMembers = (find: (state: ClusterState) => OldMembers | undefined): Resource => ({
  name: "etcd",
  async observe(state, { hostOf }) {
    const old = find(state);
    if (!old) return { livingMembers: [] };
    const from = await hostOf(old.from);
    return {
      livingMembers: [
        ...(await livingMemberProblems(from, old.members, old.ca)),
        ...(await livingPodProblems(from, old)),
      ],
    };
  },
  diff: (state) => ({ problems: state.livingMembers ?? [] }),
});
