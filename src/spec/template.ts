import { Document, isMap, isScalar, visit } from "yaml";
import type { Role } from "./cluster.ts";

export interface Template {
  readonly name: string;
  readonly version: string;
  readonly pools: readonly { readonly name: string; readonly role: Role; readonly [source: string]: unknown }[];
}

const comments: Record<string, readonly string[]> = {
  apiVersion: ["Check this file with `keeladm validate`, preview with `keeladm plan`, then run `keeladm apply`."],
  name: ["Hosts are stamped with this name, and it cannot be changed later."],
  pools: [
    "What is left out of ssh comes from ~/.ssh/config. A pool or a host can have its own.",
    "ssh:",
    "  user: ubuntu",
    "  identityFile: ~/.ssh/id_ed25519",
    "  jumpHost: ops@bastion.example.com",
    "Three control planes survive the loss of one. A host is [user@]host[:port], an ssh_config alias or a range.",
  ],
  cni: ["bridge needs all nodes on one network segment. Others: flannel, calico, cilium, none."],
  podCIDRs: ["These ranges must not overlap your own networks, and cannot be changed later."],
};

/** A commented cluster file. */
export function renderTemplate({ name, version, pools }: Template): string {
  const network = { cni: "bridge", podCIDRs: ["10.244.0.0/16"], serviceCIDRs: ["10.96.0.0/16"] };
  const spec = { kubernetes: { version }, pools, network };
  const document = new Document({ apiVersion: "keeladm/v1", kind: "Cluster", metadata: { name }, spec });
  visit(document, {
    Pair(_, { key }, ancestors) {
      const insidePool = ancestors.filter(isMap).length > 2 && isScalar(key) && key.value === "name";
      if (!isScalar(key) || insidePool) return;
      key.commentBefore = comments[String(key.value)]?.map((line) => ` ${line}`).join("\n") ?? null;
    },
  });
  return document.toString();
}
