import type { Recipient } from "../artifacts/delivery/courier.ts";
import { KeeladmError } from "../errors.ts";
import type { Difference } from "../kubeadm/differences.ts";
import type { Action } from "./action.ts";
import type { ChangeContext } from "./context.ts";
import type { HostingCluster } from "./control-plane.ts";

/** What is out of service while a change runs. The scheduler sets the pace by it. */
export type Disruption = "etcd" | "api" | "virtual-ip" | "workloads";

/** What a change does to etcd's members. The scheduler judges each later change by the members that it will find. */
export type MemberEffect = "founds" | "joins" | "revives" | { readonly removes: string };

/** All that the scheduler and the reader of a plan learn of a change. It holds no secret but in `values`. */
export interface Description {
  /** Why it is needed. */
  readonly reason: string;
  /** Which add-on, pool or etcd member it concerns, where its kind and its node do not say. */
  readonly subject?: string | undefined;
  readonly values?: readonly Difference[] | undefined;
  /** Its values are from objects whose names need not give a secret away. They are shown, and never saved. */
  readonly confidential?: boolean | undefined;
  /** What serves now, and will restart. That must be confirmed. */
  readonly restarts?: readonly string[] | undefined;
  /** It takes something away. That must be confirmed. */
  readonly removes?: boolean | undefined;
  /** It takes away so much that a slip in the file is the likelier cause. That must be confirmed by the cluster's name. */
  readonly large?: boolean | undefined;
  /** The data that goes for good. Consent holds for these and no others. */
  readonly destroys?: readonly string[] | undefined;
  /** What keeladm did not make, and changes. Consent holds for these and no others. */
  readonly overwrites?: readonly string[] | undefined;
  readonly disrupts?: readonly Disruption[] | undefined;
  /** The node's pods should leave first. */
  readonly drains?: boolean | undefined;
  /** The node's pods end with it, if they are still there. */
  readonly evicts?: boolean | undefined;
  /** Its host goes down, and with it that host's part of the lock. */
  readonly reboots?: boolean | undefined;
  readonly etcd?: MemberEffect | undefined;
  /** What it disrupts is failing or about to, so it goes first, and need not wait for a healthy cluster. */
  readonly urgent?: boolean | undefined;
  /** If it fails, it puts its node back as it was, or leaves it marked as interrupted. */
  readonly undoes?: boolean | undefined;
  /** It was asked for, and no observation would show it done. So it runs once in a run. */
  readonly once?: boolean | undefined;
  /** Later changes count on it, so its node is never passed over. */
  readonly required?: boolean | undefined;
  /** The kind of the change to this node of which it is a later step. Consent to that is consent to this. */
  readonly partOf?: string | undefined;
  /** The node that it brings. Whatever that needs and is harmless belongs to the same saved plan. */
  readonly adds?: string | undefined;
  /** It changes nothing that is read from a host, and waits for no such change. */
  readonly leavesHosts?: boolean | undefined;
  /** It only waits, and so needs no place in a saved plan. */
  readonly waits?: boolean | undefined;
}

/** One step from what is observed to what is desired. It is safe to run twice. */
export interface Change<Input = unknown> extends Description {
  readonly kind: string;
  readonly node?: string | undefined;
  /** It runs commands on its node, and does not only concern it. */
  readonly onHost?: boolean;
  /** All that its executor is told. It may hold secrets, and is never shown or saved. */
  readonly input: Input;
  /** Missing in a change that is only expected. */
  readonly execute?: (context: ChangeContext) => Promise<void>;
}

export interface Named {
  readonly name: string;
}

export interface ChangeKind<Input, Node> {
  (node: Node, input: Input, description: Description): Change<Input>;
  /** For a host that cannot be read yet. By the time that its turn comes, it has been planned anew. */
  readonly expected: (node: Node, description?: Description) => Change<undefined>;
}

const unknownNeeds = { reason: "what it needs is known once its host is ready" };

function changeKind<Input, Node extends Named | undefined>(
  kind: string,
  onHost: boolean,
  execute: (input: Input, context: ChangeContext, node: string | undefined) => Promise<void>,
): ChangeKind<Input, Node> {
  const planned = (node: Node, input: Input, description: Description): Change<Input> => {
    const name = node?.name;
    // Here and in the scheduler the spread comes last. V8 is slow to add keys after one, which shows at thousands of nodes.
    return { kind, node: name, onHost, input, execute: (context) => execute(input, context, name), ...description };
  };
  const expected = (node: Node, description: Description = unknownNeeds): Change<undefined> => ({
    ...description,
    kind,
    node: node?.name,
    input: undefined,
  });
  return Object.assign(planned, { expected });
}

/** Defines a kind of change that runs on its node. An executor sees no observed state, and so has nothing to decide. */
export function onHost<Input = undefined>(
  kind: string,
  execute: (host: Recipient, input: Input, context: ChangeContext) => Promise<void>,
): ChangeKind<Input, Named> {
  return changeKind(kind, true, async (input: Input, context, node = "") =>
    execute(await context.hostOf(node), input, context),
  );
}

/** Defines a kind of change that goes through the API, etcd or a provider. */
export function inCluster<Input = undefined>(
  kind: string,
  execute: (input: Input, context: ChangeContext) => Promise<void>,
): ChangeKind<Input, Named | undefined> {
  return changeKind(kind, false, execute);
}

export async function hostingOf({ controlPlane }: ChangeContext): Promise<HostingCluster> {
  if (!controlPlane.hosting) throw new Error("the control plane is not hosted");
  return controlPlane.hosting();
}

/** Defines a kind of change to a hosted control plane. Its node, if it has one, is a member of etcd. */
export function inHosting<Input = undefined>(
  kind: string,
  execute: (hosting: HostingCluster, input: Input, context: ChangeContext) => Promise<void>,
): ChangeKind<Input, Named | undefined> {
  return inCluster(kind, async (input: Input, context) => execute(await hostingOf(context), input, context));
}

/** The same for a change in each plan of one run. */
export const keyOf = ({ kind, node, subject }: Pick<Change, "kind" | "node" | "subject">): string =>
  JSON.stringify([kind, node, subject]);

/** An executor throws this, with nothing changed, if things are no longer as planned. The engine then plans again. */
export class StaleChangeError extends KeeladmError {
  override readonly name: string = "StaleChangeError";
}

export function impactOf({ removes, restarts }: Description): Action["impact"] {
  if (removes) return "remove";
  return restarts?.length ? "restart" : undefined;
}
