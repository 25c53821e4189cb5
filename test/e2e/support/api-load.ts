import { readFileSync } from "node:fs";

/**
 * Twenty requests a second through a node's balancer, by turns on a kept and a new connection, a fifth of them writes;
 * and ten a second to a Service. It runs on the node, and repeats nothing.
 */
export async function startApiLoad(lab, node, kubeconfig) {
  await lab.sh(node, "cat >/root/load.mjs", readFileSync(new URL("api-load.mjs", import.meta.url), "utf8"));
  await lab.sh(
    node,
    "cat >/root/load.json; systemd-run --quiet --unit load -p StandardOutput=truncate:/root/load.out node /root/load.mjs",
    JSON.stringify(kubeconfig),
  );
  return async () => JSON.parse(await lab.sh(node, "systemctl stop load; cat /root/load.out"));
}

/** A request can cross the server's GOAWAY on the wire, which nothing at either end can prevent. It was not acted on. */
export const hasCrossedGoaway = ({ kind, error }) =>
  kind === "kept" && /REFUSED_STREAM|apiserver is shutting down/.test(error);
