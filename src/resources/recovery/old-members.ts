import { script, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import { dialFrom } from "../../clients/host/tunnel.ts";
import { HttpClient, using } from "../../clients/http.ts";
import { apiServerName } from "../../clients/kube/client.ts";
import type { Member } from "../../kubeadm/node-configuration.ts";
import { ports } from "../../kubeadm/paths.ts";
import type { Problem } from "../../state/problem.ts";

const knockScript = `
for address; do
  { timeout 3 bash -c ': <>"/dev/tcp/$0/${ports.etcdPeer}"' "$address" 2>/dev/null && echo "$address"; } &
done
wait`;

/** A firewall may hide etcd from a host that is not yet one of its nodes, but hardly the API. */
function servesApi(from: Host, address: string, ca: string): Promise<boolean> {
  const dial = (): ReturnType<typeof dialFrom> => dialFrom(from, address, ports.api);
  const client = new HttpClient("the API server", dial, { ca, servername: apiServerName });
  return using(client, () => client.text({ path: "/readyz", seconds: 3 })).then(Boolean, () => false);
}

/**
 * An old member that still runs would go on serving its own history beside the new one. `from` is a control plane, which
 * can reach them, and `ca` is the cluster's.
 */
export async function livingMemberProblems(from: Host, members: readonly Member[], ca: string): Promise<Problem[]> {
  const addresses = members.map(({ address }) => address);
  const [knocked, serving] = await Promise.all([
    run(from, script(knockScript, ...addresses)).then(lines),
    Promise.all(addresses.map((address) => servesApi(from, address, ca))),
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
