import { randomBytes } from "node:crypto";
import { etcdctl } from "./workloads.ts";

const configMap = (name) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name },
  data: { bulk: randomBytes(350_000).toString("hex") },
});

/** Writes 700 kB under each of these names, and returns whether etcd had room. */
export async function writeBulk(kubectl, names) {
  const list = JSON.stringify({ apiVersion: "v1", kind: "List", items: names.map(configMap) });
  const { status, stderr } = await kubectl.pipe(list, "apply", "--server-side", "--validate=false", "-f", "-");
  if (status !== 0 && !stderr.includes("database space exceeded")) throw new Error(stderr);
  return status === 0;
}

/** Writes until etcd refuses. With one name, all but the last write is history. */
export async function fillEtcd(kubectl, nameOf?) {
  for (let turn = 0; turn < 300; turn += 5)
    if (
      !(await writeBulk(
        kubectl,
        Array.from({ length: 5 }, (_, index) => nameOf?.(turn + index) ?? "bulk"),
      ))
    )
      return;
  throw new Error("etcd has taken 200 MB, and is not full");
}

/** Leaves much of etcd's file free, as the API server's compaction does every five minutes. */
export async function compactEtcd(lab, node) {
  const { header } = JSON.parse(await lab.sh(node, `${etcdctl} get health -w json`));
  await lab.sh(node, `${etcdctl} compact --physical ${header.revision}`);
}
