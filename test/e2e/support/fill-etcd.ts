import { randomBytes } from "node:crypto";
import { etcdctl } from "./workloads.ts";

const configMap = (name) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name },
  data: { bulk: randomBytes(350_000).toString("hex") },
});

/** Writes 700 kB at a time until etcd refuses. With one name, all but the last write is history. */
export async function fillEtcd(kubectl, nameOf = () => "bulk") {
  for (let turn = 0; turn < 300; turn += 5) {
    const items = Array.from({ length: 5 }, (_, index) => configMap(nameOf(turn + index)));
    const { status, stderr } = await kubectl.pipe(
      JSON.stringify({ apiVersion: "v1", kind: "List", items }),
      "apply",
      "--server-side",
      "--validate=false",
      "-f",
      "-",
    );
    if (stderr.includes("database space exceeded")) return;
    if (status !== 0) throw new Error(stderr);
  }
  throw new Error("etcd has taken 200 MB, and is not full");
}

/** As the API server does every five minutes. */
export async function compactEtcd(lab, node) {
  const { header } = JSON.parse(await lab.sh(node, `${etcdctl} get health -w json`));
  await lab.sh(node, `${etcdctl} compact --physical ${header.revision}`);
}
