import { expect, test } from "vitest";
import { applyAll, CloudWorld, destroyAll, runningCloud } from "./modelled.ts";
import { password } from "./fake/answers.ts";
import { send } from "./project.ts";
import { emptyProject, leavesProjectAsItWas, stopAt } from "./user.ts";

export const cloudConfOf = ({ data }) => atob(data["cloud.conf"]);

/** Makes what the cloud controller does for a Service, and the CSI driver for a claim, as their sources have it. */
export async function actAsAddons(project, clusterId, subnet) {
  const made = async (service, path, body) => Object.values((await project.call(service, "POST", path, body)).body)[0];
  const balancer = await made("load-balancer", "lbaas/loadbalancers", {
    loadbalancer: { name: `kube_service_${clusterId}_shop_web`, vip_subnet_id: subnet.id },
  });
  await project.awaitBalancer(balancer.id, "ACTIVE");
  const floatingIp = await made("network", "floatingips", {
    floatingip: {
      floating_network_id: (await project.named("networks", "public")).id,
      port_id: balancer.vip_port_id,
      description: `Floating IP for Kubernetes external service shop/web from cluster ${clusterId}`,
    },
  });
  const metadata = {
    "cinder.csi.openstack.org/cluster": clusterId,
    "csi.storage.k8s.io/pvc/namespace": "shop",
    "csi.storage.k8s.io/pvc/name": "orders",
  };
  const volume = await made("volume", "volumes", { volume: { name: "pvc-1", size: 1, metadata } });
  await project.awaitVolume(volume.id, "available");
  const remove = async () => {
    await project.call("network", "DELETE", `floatingips/${floatingIp.id}`);
    await project.call("load-balancer", "DELETE", `lbaas/loadbalancers/${balancer.id}?cascade=true`);
    await project.call("volume", "DELETE", `volumes/${volume.id}`);
    await Promise.all([project.awaitBalancer(balancer.id, 404), project.awaitVolume(volume.id, 404)]);
  };
  return { volume, remove };
}

/** The credential of the cloud controller and the CSI driver, and what they leave, on both clouds. */
export function cloudAddonTests(user, cloud) {
  const added = leavesProjectAsItWas(user);
  const openstack = { cloudController: true, cinder: true };
  const file = { ...emptyProject, workers: 0, spec: { openstack } };
  const credentials = () => user.project.list("application_credentials");
  const settingIn = (world, key) => new RegExp(`^${key} = "(.*)"$`, "m").exec(cloudConfOf(world.secret))?.[1];
  const statusOfLogin = async (world) => {
    const [id, secret] = ["id", "secret"].map((key) => settingIn(world, `application-credential-${key}`));
    const identity = { methods: ["application_credential"], application_credential: { id, secret } };
    return (await send("POST", `${settingIn(world, "auth-url")}/auth/tokens`, { auth: { identity } })).status;
  };
  const clusterIdOf = (world) => `keeladm-prod-${world.record.uid.slice(0, 8)}`;
  const kinds = ({ actions }) => actions.map(({ kind }) => kind);

  test("they get a credential of their own, a new one if that is revoked, and none once they are pruned", async () => {
    const world = await runningCloud(user, file);
    expect(await credentials()).toMatchObject([{ id: settingIn(world, "application-credential-id") }]);
    expect((await credentials())[0].unrestricted).not.toBe(true);
    expect(await statusOfLogin(world)).toBe(201);
    expect(Object.values(world.secret.data).map(atob).join()).not.toContain(password);
    expect(settingIn(world, "floating-network-id")).toBe((await user.project.named("networks", "public")).id);
    const { security_group_rules: rules } = await user.project.named("security_groups", "keeladm-prod");
    expect(rules.filter(({ port_range_min }) => port_range_min)).toMatchObject(
      Array(2).fill({ remote_ip_prefix: "192.168.40.0/21", port_range_min: 30_000, port_range_max: 32_767 }),
    );
    expect(kinds(await applyAll(user, world, file))).toEqual([]);

    const [{ id }] = await credentials();
    const cloudConfig = { BlockStorage: { "ignore-volume-az": true } };
    await applyAll(user, world, { ...file, spec: { openstack: { ...openstack, cloudConfig } } });
    expect([settingIn(world, "ignore-volume-az"), await credentials(), world.restarts]).toMatchObject([
      "true",
      [{ id }],
      2,
    ]);

    await user.project.call("identity", "DELETE", `users/:user/application_credentials/${id}`);
    expect(kinds(await applyAll(user, world, file))).toEqual(["update-cloud-credential"]);
    expect(await statusOfLogin(world)).toBe(201);

    const plain = { ...file, spec: { kubernetes: { version: "1.34.3", cloudProvider: "external" } } };
    expect(kinds(await applyAll(user, world, plain))).toEqual([]);
    expect(kinds(await applyAll(user, world, plain, { prune: true }))).toEqual(["revoke-cloud-credential"]);
    expect([world.secret, await credentials()]).toEqual([undefined, []]);
  });

  test("a run that is killed as it makes the credential leaves one, and that works", async () => {
    const world = await runningCloud(user, { ...file, spec: {} });
    const cinder = { ...file, spec: { openstack: { cinder: true } } };
    // The first is the login.
    expect(await stopAt(2, (signal) => applyAll(user, world, cinder, { signal }), cloud.settled, true)).toBe(true);
    expect([world.secret, await credentials()]).toMatchObject([undefined, { length: 1 }]);
    await applyAll(user, world, cinder);
    expect([await statusOfLogin(world), await credentials()]).toMatchObject([201, { length: 1 }]);
  });

  test("a login that can make no credential is refused first, can keep a cluster that has one, and names what it leaves", async () => {
    const path = "users/:user/application_credentials";
    const { body } = await user.project.call("identity", "POST", path, { application_credential: { name: "ci" } });
    const { id, secret } = body.application_credential;
    const restricted = {
      auth_url: cloud.authUrl(),
      application_credential_id: id,
      application_credential_secret: secret,
    };
    user.signIn(restricted);
    await expect(applyAll(user, new CloudWorld(), file)).rejects.toThrow("a restricted one cannot make");
    expect(await added()).toEqual({ application_credentials: 1 });

    user.signIn();
    const world = await runningCloud(user, file);
    user.signIn(restricted);
    await applyAll(user, world, { ...file, workers: 1 });
    const { warnings } = await destroyAll(user, world, { ...file, workers: 1 });
    expect(warnings).toEqual([expect.stringContaining(`delete ${settingIn(world, "application-credential-id")}`)]);
    await user.project.call("identity", "DELETE", `${path}/${id}`);
  });

  test("destroy revokes it, removes the Services' balancers, and names and keeps the data", async () => {
    const world = await runningCloud(user, file);
    const { project } = user;
    const own = await actAsAddons(project, clusterIdOf(world), await project.named("subnets", "keeladm-prod"));
    const [{ id: subnet }] = (await project.list("subnets")).filter(({ cidr }) => cidr.startsWith("10.50."));
    const others = await actAsAddons(project, `${clusterIdOf(world)}-b`, { id: subnet });

    const plan = await destroyAll(user, world, file, { dryRun: true });
    expect(plan.actions.at(-1).destroys).toEqual([
      `the balancer kube_service_${clusterIdOf(world)}_shop_web`,
      "the network keeladm-prod",
    ]);
    const { warnings } = await destroyAll(user, world, file);
    expect(warnings).toEqual([expect.stringContaining(`${own.volume.id} of shop/orders (1 GiB) is kept`)]);
    expect(await statusOfLogin(world)).not.toBe(201);
    expect(await added()).toEqual({ volumes: 2, loadbalancers: 1, ports: 1, floatingips: 1 });
    await others.remove();

    // The next cluster of that name does not take the kept volume for its own, even when it is killed as it deletes.
    for (let point = 2, wasKilled = true; wasKilled; point += cloud.stride) {
      const later = new CloudWorld();
      await applyAll(user, later, file, { newUid: `later-${point}` });
      await actAsAddons(project, clusterIdOf(later), await project.named("subnets", "keeladm-prod"));
      const destroy = (signal) => destroyAll(user, later, file, { deleteVolumes: true, signal });
      wasKilled = await stopAt(point, destroy, cloud.settled, true);
      await destroy();
      expect([await added(), await project.list("volumes")]).toMatchObject([{ volumes: 1 }, [{ id: own.volume.id }]]);
      expect(Object.keys(await added())).toEqual(["volumes"]);
    }
    await own.remove();
  });
}
