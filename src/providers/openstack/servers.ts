import { KeeladmError } from "../../errors.ts";
import type { OpenStackPool } from "../../spec/cluster.ts";
import { waitUntilClear } from "../../wait.ts";
import { awaitLogin, type Connect, type Machine } from "../machine.ts";
import { bootRecordOf, volumeTypeVersion, type Boot } from "./boot.ts";
import type { Cloud } from "./cloud.ts";
import { faultOf, sshSettingsOf } from "./describe.ts";
import { isCloudError } from "./exchange.ts";
import { firstBoot, installNextHostKey, loginKey, makeNextHostKey } from "./host-keys.ts";
import type { WantedMachine } from "./layout.ts";
import { isBeyondRepair, isUntouched, partsOf } from "./parts.ts";
import type { Port, Resource, Server } from "./resources.ts";
import type { Survey } from "./survey.ts";
import { metadataKeys, serverTag } from "./tags.ts";
import { awaitDeletion } from "./volumes.ts";
import { ownerTagFor, waiting, type Work } from "./work.ts";

export async function deleteServer(work: Work, server: Server): Promise<void> {
  const [{ cloud, signal }, { id, name }] = [work, server];
  await cloud.delete("compute", `servers/${id}`);
  const obstacle = async (): Promise<string | undefined> => {
    const { status = "DELETED" } = (await cloud.get<Server>("compute", `servers/${id}`)) ?? {};
    // Such a cloud would keep it, and its port, for a while.
    if (status === "SOFT_DELETED")
      await cloud.send("compute", "POST", `servers/${id}/action`, { forceDelete: null }).catch((error: unknown) => {
        if (!isCloudError(error, 404) && !isCloudError(error, 409)) throw error;
      });
    return status === "DELETED" ? undefined : `it is ${status}`;
  };
  await waitUntilClear(obstacle, { ...waiting, what: `the server ${name} to go`, signal });
  // Until its boot volume has gone too, the next server may not fit the quota.
  for (const volume of server["os-extended-volumes:volumes_attached"] ?? [])
    if (volume.delete_on_termination) await awaitDeletion(work, volume.id);
}

export interface ServerOrder extends WantedMachine {
  readonly port: Port;
  readonly boot: () => Promise<Boot>;
}

/** Returns the machine's server once it is ACTIVE. One that is in ERROR, or unused and of the wrong kind, is replaced. */
export async function provideServer(work: Work, order: ServerOrder, found: Survey): Promise<Server> {
  const [{ cloud, signal }, { name }] = [work, order];
  const { server, strays } = partsOf(found, name);
  const isLost = server !== undefined && (isBeyondRepair(server) || (isUntouched(server) && order.drift !== undefined));
  for (const each of [...strays, ...(isLost ? [server] : [])]) await deleteServer(work, each);
  if (server?.status === "SHUTOFF" && !isLost)
    await cloud.send("compute", "POST", `servers/${server.id}/action`, { "os-start": null });
  const { id } = server && !isLost ? server : await createServer(work, order, found);

  let current: Server | undefined;
  const obstacle = async (): Promise<string | undefined> => {
    current = await cloud.get<Server>("compute", `servers/${id}`);
    if (!current) throw new KeeladmError("its server was deleted while it started");
    if (current.status === "ERROR")
      throw new KeeladmError(faultOf(current), { hint: "The next `keeladm apply` replaces it." });
    return current.status === "ACTIVE" ? undefined : `it is ${current.status}`;
  };
  await waitUntilClear(obstacle, { ...waiting, what: `the server ${name}`, signal });
  return current as Server;
}

/** Nova has Cinder make the volume, and deletes it with the server. So keeladm need not track it. */
function rootDiskOf({ id }: Resource, volume: OpenStackPool["bootVolume"]): object {
  if (!volume) return { imageRef: id };
  const device = {
    boot_index: 0,
    source_type: "image",
    uuid: id,
    destination_type: "volume",
    volume_size: volume.sizeGiB,
    volume_type: volume.type,
    delete_on_termination: true,
  };
  return { block_device_mapping_v2: [device] };
}

/** Nova lets only one server have the port, so even a repeated call cannot make a second that runs. */
async function createServer(
  work: Work,
  { name, pool, zone, port, boot }: ServerOrder,
  { serverGroups: [spread] }: Survey,
): Promise<Resource> {
  const { cloud, cluster } = work;
  const { flavor, image } = await boot();
  const { userData, hostKey } = await firstBoot(
    sshSettingsOf(pool.ssh).user,
    await loginKey(pool.ssh, cluster.directory),
  );
  const { bootVolume } = pool.openstack;
  const body = {
    server: {
      name,
      flavorRef: flavor.id,
      ...rootDiskOf(image, bootVolume),
      availability_zone: zone,
      networks: [{ port: port.id }],
      user_data: Buffer.from(userData).toString("base64"),
      tags: [serverTag(cluster.name)],
      metadata: {
        [metadataKeys.tag]: ownerTagFor(work, name, pool.name),
        [metadataKeys.injectedKey]: hostKey,
        ...bootRecordOf({ flavor, image }, bootVolume),
      },
    },
    ...(pool.role === "control-plane" && spread && { "os:scheduler_hints": { group: spread.id } }),
  };
  return cloud.create<Resource>("compute", "servers", body, bootVolume?.type && volumeTypeVersion);
}

export async function setMetadata(cloud: Cloud, { id }: Server, key: string, value: string): Promise<void> {
  await cloud.send("compute", "PUT", `servers/${id}/metadata/${key}`, { meta: { [key]: value } });
}

/**
 * Waits for SSH, and at first contact replaces the injected host key. The new one is on record before the host shows it,
 * and the old one until after, so a run that is killed in between still knows the host. Returns the key that it then has.
 */
export async function establishTrust(
  { cloud, signal }: Work,
  server: Server,
  { address, ssh }: Pick<Machine, "address" | "ssh">,
  connect: Connect,
): Promise<string | undefined> {
  const [known, injected] = [server.metadata[metadataKeys.hostKey], server.metadata[metadataKeys.injectedKey]];
  const targetsWith = (...keys: (string | undefined)[]) =>
    keys.flatMap((hostKey) => (hostKey === undefined ? [] : [{ address, ssh: { ...ssh, hostKey } }]));
  if ((known ?? injected) === undefined)
    throw new KeeladmError(`its server's metadata has lost ${metadataKeys.hostKey}`);
  const host = await awaitLogin(connect, targetsWith(known, injected), signal);
  if (!isUntouched(server)) return known;

  const hostKey = known ?? (await makeNextHostKey(host));
  if (!known) await setMetadata(cloud, server, metadataKeys.hostKey, hostKey);
  await installNextHostKey(host);
  await awaitLogin(connect, targetsWith(hostKey), signal);
  await cloud.delete("compute", `servers/${server.id}/metadata/${metadataKeys.injectedKey}`);
  return hostKey;
}
