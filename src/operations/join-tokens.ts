import { KeeladmError } from "../errors.ts";
import type { Inventory } from "../state/inventory.ts";

/** A token that leaves keeladm's hands needs RBAC of its own, and an agent that approves its requests. */
export function requireVetting({ record }: Inventory): void {
  if (record?.rbac === undefined)
    throw new KeeladmError("the cluster cannot yet check which names a token asks for", {
      hint: "Run `keeladm apply` first.",
    });
}
