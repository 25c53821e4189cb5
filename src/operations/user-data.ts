import { architectures } from "../artifacts/source.ts";
import { publishedChecksum, releaseFile } from "../artifacts/upstream.ts";
import { bootstrapToken, vettedGroup } from "../clients/kube/bootstrap-token.ts";
import type { RunOptions } from "../engine/events.ts";
import type { Session } from "../engine/session.ts";
import { KeeladmError, UsageError } from "../errors.ts";
import { tokenGroupOf } from "../resources/self-join/pool-document.ts";
import { selfJoinUserData, type SelfJoinSettings } from "../resources/self-join/user-data.ts";
import type { Cluster } from "../spec/cluster.ts";
import { quoted } from "../spec/file-error.ts";
import { readInventory } from "../state/inventory.ts";
import { requireVetting } from "./join-tokens.ts";
import { inSession, reachControlPlane } from "./session.ts";

export interface UserDataOptions extends RunOptions {
  /** For how long machines can join with it. The default is an hour. */
  readonly ttlSeconds?: number | undefined;
}

/** What the strictest clouds allow. */
const mostBytes = 16_000;

/** cloud-init data with which any number of machines join a `selfJoin` pool. It holds a bootstrap token. */
export async function userData(cluster: Cluster, pool: string, options: UserDataOptions = {}): Promise<string> {
  const { ttlSeconds = 3600 } = options;
  const pools = cluster.pools.flatMap(({ name, selfJoin }) => (selfJoin ? name : []));
  if (!pools.includes(pool))
    throw new UsageError(
      `the file has no selfJoin pool ${quoted(pool)}${pools.length > 0 ? `; it has ${pools.join(", ")}` : ""}`,
    );
  if (!(ttlSeconds > 0)) throw new UsageError("the token must last for some time");
  return inSession(cluster, options, async (session) => {
    const { state, api, now, ca } = await reachControlPlane(session);
    const inventory = await readInventory(api);
    requireVetting(inventory);
    const record = inventory.pools?.find(({ name }) => name === pool);
    if (!record?.digest)
      throw new KeeladmError(`the cluster does not know the pool ${pool} yet`, { hint: "Run `keeladm apply` first." });

    const expires = now + ttlSeconds * 1000;
    const purpose = {
      description: `Lets machines join the pool ${pool}`,
      expires,
      signs: false,
      groups: [vettedGroup, tokenGroupOf(pool)],
    };
    const { token, manifest } = bootstrapToken(purpose);
    const text = selfJoinUserData({
      pool,
      token,
      expires: new Date(expires).toISOString(),
      ca,
      controlPlanes: state.backends,
      gateway: state.gateway,
      agentSha256: record.agentSha256,
      runtimes: await runtimesFor(session),
      proxy: await session.supply.environment(),
    });
    if (Buffer.byteLength(text) > mostBytes)
      throw new KeeladmError("the user data would be over 16 KB; shorten artifacts.proxy.noProxy");
    if (/^ *KEELADM_https?_proxy=.*@/m.test(text))
      session.emit({
        type: "warning",
        text: "the user data holds the proxy's login, which does not expire with the token",
      });
    await api.apply(manifest);
    return text;
  });
}

async function runtimesFor({ cluster, supply }: Session): Promise<SelfJoinSettings["runtimes"]> {
  const [{ version }, { mirror }, downloader] = [cluster.kubernetes, cluster.artifacts, await supply.downloader()];
  const found = await Promise.all(
    architectures.map(async (architecture) => {
      const file = releaseFile("node", { version, architecture, mirror });
      const sha256 = await publishedChecksum(downloader, file);
      return sha256 === undefined ? [] : [{ architecture, url: file.url, sha256 }];
    }),
  );
  return found.flat();
}
