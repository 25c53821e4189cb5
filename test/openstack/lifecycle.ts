import { expect, test } from "vitest";
import { leavesProjectAsItWas, stopAt } from "./user.ts";

/** What must hold of the fake cloud and of the real one alike. Runs are killed at every `stride`th call. */
export function lifecycleTests(user, { stride, settled }) {
  const virtualIp = "10.50.0.254";
  const killedAt = (point, work) => stopAt(point, work, settled);
  const { apply, destroy, machinesOf } = user;
  const floating = { floatingIPNetwork: "public" };
  const added = leavesProjectAsItWas(user);

  test("create, grow and shrink", async () => {
    const { project, guests } = user;
    const spec = { api: { loadBalancer: { keepalived: { addresses: [virtualIp] } } } };
    const file = { ...floating, controlPlanes: 3, spec };
    expect(await apply(file)).toEqual(["prod-control-1", "prod-control-2", "prod-control-3", "prod-worker-1"]);
    expect(await added()).toEqual({ servers: 4, ports: 5, floatingips: 4, security_groups: 3, server_groups: 1 });
    expect((await project.list("server_groups"))[0]).toMatchObject({
      policy: "soft-anti-affinity",
      members: { length: 3 },
    });
    const pairsOf = async (name) =>
      (await project.named("ports", name)).allowed_address_pairs.map((pair) => pair.ip_address).sort();
    expect(await pairsOf("prod-control-1")).toEqual(["10.244.0.0/16", virtualIp]);
    expect(await pairsOf("prod-worker-1")).toEqual(["10.244.0.0/16"]);
    for (const { name, address, privateAddress, providerID, ssh, state } of await machinesOf(file).list()) {
      const [{ key, injected }, { id }] = [await guests.guestAt(address), await project.named("servers", name)];
      expect({ state, providerID, key }).toEqual({
        state: "running",
        providerID: `openstack:///${id}`,
        key: ssh.hostKey,
      });
      expect(key).not.toBe(injected);
      expect(address).not.toBe(privateAddress);
    }
    expect(await apply(file)).toEqual([]);

    const small = await project.holdings();
    expect(await apply({ ...file, workers: 3 })).toEqual(["prod-worker-2", "prod-worker-3"]);
    expect(await added()).toMatchObject({ servers: 6, ports: 7, floatingips: 6 });
    expect(await apply(file)).toEqual(["prod-worker-2", "prod-worker-3"]);
    expect(await project.holdings()).toEqual(small);
  });

  test("a change of who may connect, a lost floating IP and a stopped server are repaired in place", async () => {
    const { project } = user;
    await apply({ ...floating, workers: 0 });
    const [[server], [{ id }]] = [await project.list("servers"), await project.list("floatingips")];
    await project.call("network", "PUT", `floatingips/${id}`, { floatingip: { port_id: null } });
    await project.call("compute", "POST", `servers/${server.id}/action`, { "os-stop": null });
    await project.awaitServer(server.id, "SHUTOFF");
    const held = await project.holdings();
    const file = { ...floating, workers: 0, allowFrom: ["198.51.100.0/24"] };
    expect(await machinesOf(file).list()).toMatchObject([{ state: "stopped" }]);
    await apply(file);
    const { security_group_rules: rules } = await project.named("security_groups", "keeladm-prod-control");
    const open = rules
      .filter(({ direction }) => direction === "ingress")
      .map((rule) => `${rule.remote_ip_prefix} ${rule.port_range_min}`);
    expect(open.sort()).toEqual(["198.51.100.0/24 22", "198.51.100.0/24 6443"]);
    expect(await apply(file)).toEqual([]);
    expect(await project.holdings()).toEqual(held);
  });

  test.each([
    [{ workers: 10 }, "the file needs 11 more servers with room for 10"],
    [{ flavor: "huge" }, 'the cloud has no flavor "huge"'],
    [{ image: "windows" }, 'the cloud has no image "windows"'],
    [{ network: "priv" }, 'the cloud has no network "priv"'],
    [{ floatingIPNetwork: "island" }, 'the cloud has no external network "island"'],
    [{ securityGroups: ["mine"] }, 'the cloud has no security group "mine"'],
  ])("%j is refused before anything is made", async (file, message) => {
    await expect(apply(file)).rejects.toThrow(message);
    expect(await added()).toEqual({});
  });

  test("a floating IP on a network with no router is named as the cause, and three runs pile nothing up", async () => {
    for (let run = 0; run < 3; run++)
      await expect(apply({ ...floating, network: "island" })).rejects.toThrow("ExternalGatewayForFloatingIPNotFound");
    expect(await added()).toEqual({ ports: 2, security_groups: 3, server_groups: 1 });
  });

  test("a server in ERROR is reported with its fault, and replaced by the next run", async () => {
    await expect(apply({ workers: 0, flavor: "unplaceable" })).rejects.toThrow("its server is in ERROR: No valid host");
    expect(await machinesOf({ workers: 0 }).list()).toMatchObject([
      { state: "absent", due: expect.stringContaining("No valid host") },
    ]);
    await apply({ workers: 0 });
    expect(await user.project.list("servers")).toMatchObject([{ status: "ACTIVE" }]);
  });

  test("a retired image does not keep a running server from being repaired, and a virtual IP in use is refused", async () => {
    await apply({ workers: 0 });
    expect(await apply({ workers: 0, image: "retired", allowFrom: ["198.51.100.0/24"] })).toEqual(["prod-control-1"]);
    const [{ address }] = await machinesOf({ workers: 0 }).list();
    const spec = { api: { loadBalancer: { keepalived: { addresses: [address] } } } };
    await expect(apply({ name: "next", spec })).rejects.toThrow(`the virtual IP ${address} is in use`);
  });

  test("a cluster whose name starts the same way is unharmed", async () => {
    await apply({ name: "prod-control", workers: 0 });
    const held = await user.project.holdings();
    await apply();
    await destroy();
    expect(await user.project.holdings()).toEqual(held);
    await destroy({ name: "prod-control" });
  });

  test("a run that is killed at any call is finished by the next with no duplicate, or undone by destroy", async () => {
    let point = 1;
    for (; await killedAt(point, (signal) => apply(floating, signal)); point += stride) {
      await destroy();
      expect(await added(), `destroyed after call ${point}`).toEqual({});
      await killedAt(point, (signal) => apply(floating, signal));
      await apply(floating);
      expect(await added(), `resumed after call ${point}`).toEqual({
        servers: 2,
        ports: 2,
        floatingips: 2,
        security_groups: 3,
        server_groups: 1,
      });
      for (const machine of await machinesOf(floating).list()) await user.guests.connect(machine);
      await killedAt(point % 25, (signal) => destroy({}, { signal }));
      await destroy();
    }
    expect(point).toBeGreaterThan(40);
  });
}
