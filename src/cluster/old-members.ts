import { script, type Host } from "../host/host.ts";
import { lines, run } from "../host/run.ts";
import type { Member } from "../kubeadm/node-configuration.ts";
import { ports } from "../kubeadm/paths.ts";
import type { Problem } from "./problem.ts";

const knockScript = `
for address; do
  { timeout 3 bash -c ': <>"/dev/tcp/$0/${ports.etcdPeer}"' "$address" 2>/dev/null && echo "$address"; } &
done
wait`;

/** An old member that still runs would go on serving its own history beside the new one. `from` is a control plane, which can reach them. */
export async function livingMemberProblems(from: Host, members: readonly Member[]): Promise<Problem[]> {
  const answering = lines(await run(from, script(knockScript, ...members.map(({ address }) => address))));
  return members
    .filter(({ address }) => answering.includes(address))
    .map(({ name, address }) => ({
      host: name,
      message: `an old etcd member still answers at ${address}`,
      hint: "Shut it down or wipe it first. Two histories of one cluster cannot be merged.",
      unsafe: true,
    }));
}
