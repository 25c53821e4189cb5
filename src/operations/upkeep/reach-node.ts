import type { Session } from "../../engine/session.ts";
import type { ListedNode } from "../../state/cluster-state.ts";
import { findNode } from "../../state/named-node.ts";
import { silence } from "../../state/observed.ts";
import { stopFor } from "../../state/problem.ts";
import { observeOwnHosts } from "../session.ts";

/** One of the file's hosts, by its node's name or its address. */
export async function reachNode(session: Session, name: string): Promise<ListedNode> {
  const node = findNode(await observeOwnHosts(session), name);
  if (!node.facts) stopFor([silence(node)]);
  return node;
}
