import { expect, onTestFinished, test } from "vitest";
import { byName, emptyProject, leavesProjectAsItWas, stopAt } from "./user.ts";

export const octavia = { api: { loadBalancer: { octavia: {} } } };

/** Sets limits for one test. */
export async function withQuota({ setQuota }, service, limits, usual) {
  onTestFinished(() => setQuota(service, Object.fromEntries(Object.keys(limits).map((key) => [key, usual]))));
  await setQuota(service, limits);
}

/** The network, the volumes and the API's balancer, on the fake cloud and on the real one alike. */
export function emptyProjectTests(user, cloud) {
  const { apply, destroy, plan, machinesOf } = user;
  const added = leavesProjectAsItWas(user);
  const volumes = { flavor: "diskless", bootVolume: { sizeGiB: 2, type: "ssd" } };
  const everything = { ...emptyProject, ...volumes, availabilityZones: ["a", "b"], spec: octavia };
  const only = async (kind) => (await user.project.list(kind)).find(({ name }) => name.startsWith("keeladm-prod"));
  const members = async () => {
    const { body } = await user.project.call("load-balancer", "GET", `lbaas/pools/${(await only("pools")).id}/members`);
    return body.members.map(({ name, address, protocol_port }) => `${name} ${address}:${protocol_port}`).sort(byName);
  };
  const controlPlanes = async (file) =>
    (await machinesOf(file).list()).flatMap(({ name, pool, privateAddress }) =>
      pool === "control" ? `${name} ${privateAddress}:6443` : [],
    );

  test("a file that names nothing gets a network, zones, volumes, a balancer and one way in", async () => {
    const file = { ...everything, controlPlanes: 3, workers: 2 };
    const servers = ["control-1", "control-2", "control-3", "worker-1", "worker-2"].map((name) => `prod-${name}`);
    expect(await plan(file)).toEqual(["create-network", ...servers, "update-balancer"]);
    expect(await added()).toEqual({});
    await apply(file);
    expect(await added()).toMatchObject({
      networks: 1,
      subnets: 1,
      routers: 1,
      servers: 5,
      volumes: 5,
      floatingips: 2,
    });
    expect(await only("subnets")).toMatchObject({ cidr: "192.168.40.0/21" });
    const zoneOf = async (name) => (await user.project.named("servers", name))["OS-EXT-AZ:availability_zone"];
    expect(await Promise.all(servers.map(zoneOf))).toEqual(["a", "b", "a", "a", "b"]);
    expect(await user.project.list("volumes")).toMatchObject(Array(5).fill({ size: 2, volume_type: "ssd" }));

    const day = 86_400_000;
    expect(await only("listeners")).toMatchObject({ timeout_client_data: day, timeout_member_data: day });
    expect(await only("healthmonitors")).toMatchObject({ type: "HTTPS", url_path: "/readyz" });
    expect(await members()).toEqual(await controlPlanes(file));
    const { vip_port_id } = await only("loadbalancers");
    const { floating_ip_address } = (await user.project.list("floatingips")).find(
      ({ port_id }) => port_id === vip_port_id,
    );
    const [wayIn, ...others] = await machinesOf(file).list();
    expect([wayIn.apiAddress, wayIn.ssh.jumpHost]).toEqual([floating_ip_address, undefined]);
    for (const machine of others) {
      expect(machine.ssh.jumpHost).toMatchObject({ address: wayIn.address, hostKey: wayIn.ssh.hostKey });
      await user.guests.connect(machine);
    }
    expect(await apply(file)).toEqual([]);

    await apply({ ...file, controlPlanes: 1 });
    expect(await members()).toEqual([`prod-control-1 ${wayIn.privateAddress}:6443`]);
    expect(await added()).toMatchObject({ servers: 3, volumes: 3 });
  });

  test("a balancer follows allowFrom, keeps its address when it is lost, and goes when the file drops it", async () => {
    const file = { ...emptyProject, workers: 0, spec: octavia };
    await apply(file);
    const [{ apiAddress }] = await machinesOf(file).list();
    await apply({ ...file, allowFrom: ["198.51.100.0/24", "2001:db8::/32"] });
    expect((await only("listeners")).allowed_cidrs.sort(byName)).toEqual(["192.168.40.0/21", "198.51.100.0/24"]);
    await apply(file);
    expect((await only("listeners")).allowed_cidrs ?? []).toEqual([]);

    const { id } = await only("loadbalancers");
    await user.project.call("load-balancer", "DELETE", `lbaas/loadbalancers/${id}?cascade=true`);
    await user.project.awaitBalancer(id, 404);
    expect(await apply(file)).toEqual(["update-balancer"]);
    expect(await machinesOf(file).list()).toMatchObject([{ apiAddress }]);
    expect(await members()).toEqual(await controlPlanes(file));

    expect(await apply({ ...file, spec: {} })).toEqual(["delete-balancer"]);
    expect(await added()).toMatchObject({ floatingips: 1 });
    expect(await user.project.list("loadbalancers")).toEqual([]);
  });

  test("the way in passes to another server when its own is deleted, and a lost route is repaired", async () => {
    const [{ project }, file] = [user, { ...emptyProject, controlPlanes: 2, workers: 0 }];
    await apply(file);
    const { id } = await project.named("servers", "prod-control-1");
    await project.call("compute", "DELETE", `servers/${id}`);
    await project.awaitServer(id, 404);
    expect(await machinesOf(file).list()).toMatchObject([{ state: "absent" }, { state: "stopped" }]);
    await apply(file);
    const [first, second] = await machinesOf(file).list();
    expect(first.ssh.jumpHost.address).toBe(second.address);
    expect(await added()).toMatchObject({ servers: 2, floatingips: 1 });

    const spec = { openstack: { network: { dnsServers: ["192.0.2.53"] } } };
    expect(await apply({ ...file, spec })).toEqual(["create-network"]);
    expect(await only("subnets")).toMatchObject({ dns_nameservers: ["192.0.2.53"] });
    const moved = { openstack: { network: { cidr: "192.168.0.0/24" } } };
    await expect(apply({ ...file, spec: moved })).rejects.toThrow("cidr is 192.168.40.0/21, not 192.168.0.0/24");
  });

  test("a running cluster cannot move to a network of keeladm's", async () => {
    await apply({ workers: 0 });
    await expect(apply(emptyProject)).rejects.toThrow("prod-control-1 is on a network that keeladm did not make");
  });

  test("destroy keeps the network, and its router, while someone else's port is on it", async () => {
    await apply({ ...emptyProject, workers: 0 });
    const port = { name: "mine", network_id: (await only("networks")).id };
    const { id } = (await user.project.call("network", "POST", "ports", { port })).body.port;
    await expect(destroy()).rejects.toThrow(`keeladm did not make: the port ${id}`);
    expect(await added()).toEqual({ networks: 1, subnets: 1, routers: 1, ports: 2 });
    await user.project.call("network", "DELETE", `ports/${id}`);
  });

  test.each([
    ["volume", { volumes: 1 }, 10, "2 more volumes with room for 1"],
    ["volume", { gigabytes: 3 }, 1000, "4 more GiB of volumes with room for 3"],
    ["volume", { gigabytes_ssd: 3 }, -1, "4 more GiB of volumes of the type ssd with room for 3"],
    ["load-balancer", { load_balancer: 0 }, -1, "1 more load balancers with room for 0"],
    [
      "load-balancer",
      { member: 0, health_monitor: 0 },
      -1,
      "1 more balancer members with room for 0, and 1 more health",
    ],
    ["network", { router: 1 }, 10, "1 more routers with room for 0"],
    ["network", { floatingip: 1 }, 50, "2 more floating IPs with room for 1"],
  ])("a quota of %s %j is refused before anything is made", async (service, limits, usual, message) => {
    await withQuota(cloud, service, limits, usual);
    await expect(apply(everything)).rejects.toThrow(message);
    expect(await added()).toEqual({});
  });

  test.each([
    [{ availabilityZones: ["a", "z"] }, 'the cloud has no availability zone "z"'],
    [{ bootVolume: { sizeGiB: 2, type: "tape" } }, 'the cloud has no volume type "tape"'],
    [{ bootVolume: undefined }, 'the flavor "diskless" has no disk'],
    [{ spec: { openstack: { network: { externalNetwork: "island" } } } }, 'no external network "island"'],
  ])("%o is refused before anything is made", async (change, message) => {
    await expect(apply({ ...everything, ...change })).rejects.toThrow(message);
    expect(await added()).toEqual({});
  });

  test("a run that is killed at any change is finished by the next, and so is a destroy", async () => {
    const killedAt = (point, work) => stopAt(point, work, cloud.settled, true);
    await apply(everything);
    const whole = await added();
    await destroy();
    let point = 1;
    for (; await killedAt(point, (signal) => apply(everything, signal)); point += cloud.stride) {
      await destroy();
      await expect.poll(added, { timeout: 30_000, message: `destroyed after change ${point}` }).toEqual({});
      await killedAt(point, (signal) => apply(everything, signal));
      await apply(everything);
      expect(await added(), `resumed after change ${point}`).toEqual(whole);
      expect(await members()).toEqual(await controlPlanes(everything));
      await killedAt(1 + (point % 18), (signal) => destroy({}, { signal }));
      await destroy();
      await expect.poll(added, { timeout: 30_000 }).toEqual({});
    }
    expect(point).toBeGreaterThan(30);
  });
}
