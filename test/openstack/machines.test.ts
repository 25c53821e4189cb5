import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Cloud } from "../../src/providers/openstack/cloud.ts";
import { findCloud } from "../../src/providers/openstack/clouds.ts";
import { everythingIn, survey } from "../../src/providers/openstack/survey.ts";
import { allFinished } from "../../src/wait.ts";
import { password } from "./fake/answers.ts";
import { startFakeCloud } from "./fake/cloud.ts";
import { lifecycleTests } from "./lifecycle.ts";
import { cloudUser } from "./user.ts";

const never = new AbortController().signal;
let cloud;
beforeAll(async () => {
  cloud = await startFakeCloud();
});
afterAll(() => cloud.stop());
const user = cloudUser(() => cloud.authUrl);

describe("as on a real cloud", () => {
  lifecycleTests(user, { stride: 1, settled: () => cloud.settled() });
});

describe("a boot volume", () => {
  const diskless = (bootVolume) => ({ workers: 0, flavor: "diskless", bootVolume });
  afterEach(async () => {
    Object.assign(cloud, { intercept: undefined, newestCompute: 93 });
    await user.destroy();
  });

  test.each([
    [undefined, 65],
    ["ssd", 67],
  ])("of type %s is made from the image by Nova 2.%i, and goes with its server", async (type, newestCompute) => {
    cloud.newestCompute = newestCompute;
    await user.apply(diskless({ sizeGiB: 50, type }));
    const [image] = (await user.project.call("image", "GET", "images?name=debian")).body.images;
    expect(cloud.volumes).toMatchObject([
      { size: 50, volume_type: type ?? "__DEFAULT__", volume_image_metadata: { image_id: image.id } },
    ]);
    await user.destroy();
    expect(cloud.volumes).toEqual([]);
  });

  test.each([
    [undefined, {}, 'the flavor "diskless" has no disk; give the pool a bootVolume'],
    [{ sizeGiB: 9 }, { min_disk: 10 }, "needs a bootVolume of 10 GiB or more"],
    [{ sizeGiB: 2 }, { virtual_size: 2 * 1024 ** 3 + 1 }, "needs a bootVolume of 3 GiB or more"],
    [{ sizeGiB: 9, type: "ssd" }, {}, "bootVolume.type needs Nova's API 2.67"],
    [{ sizeGiB: "9Gi" }, {}, "a whole number of GiB"],
    [{ sizeGiB: 0 }, {}, "a whole number of GiB"],
  ])("%j with an image of %j is refused before anything is made", async (bootVolume, image, message) => {
    const before = await user.project.holdings();
    cloud.newestCompute = 65;
    cloud.intercept = async ({ line, carryOut }) =>
      line.endsWith("images") ? [200, { images: [{ ...(await carryOut())[1].images[0], ...image }] }] : undefined;
    await expect(user.apply(diskless(bootVolume))).rejects.toThrow(message);
    expect(await user.project.holdings()).toEqual(before);
  });
});

describe("when the cloud misbehaves", () => {
  const one = { workers: 0 };
  const isCreate = ({ line }) => line === "POST /compute/v2.1/servers";
  afterEach(async () => {
    cloud.intercept = undefined;
    await user.destroy();
  });

  test("a create whose answer is lost is not sent again, and the next run finds its server", async () => {
    cloud.intercept = async (call) => (isCreate(call) ? (await call.carryOut(), []) : undefined);
    await expect(user.apply(one)).rejects.toThrow("OpenStack did not answer POST");
    cloud.intercept = undefined;
    await user.apply(one);
    expect(cloud.servers).toHaveLength(1);
  });

  test.each([0, 1, 2, 3])(
    "of two runs that begin one cluster, %i calls apart, one is refused and leaves nothing",
    async (lead) => {
      for (const uids of [
        ["a", "b"],
        ["b", "a"],
      ]) {
        const runs = [user.machinesOf(), user.machinesOf()];
        const [machines] = await Promise.all(runs.map((run) => run.list()));
        const headStart = new Promise((resolve) => {
          let calls = 0;
          cloud.intercept = ({ line }) => {
            if (line.startsWith("POST") && ++calls === lead) resolve();
          };
          if (lead === 0) resolve();
        });
        const create = (index) => allFinished(machines.map((machine) => runs[index].start(machine, uids[index])));
        const outcomes = await Promise.allSettled([create(0), headStart.then(() => create(1))]);
        expect(outcomes.flatMap(({ reason }) => reason?.name ?? [])).toEqual(["RefusedError"]);
        const winner = uids[outcomes.findIndex(({ status }) => status === "fulfilled")];
        const owned = everythingIn(
          await survey(new Cloud(await findCloud({ cloud: "test" }), never), user.open().cluster),
        );
        expect(new Set(owned.map(({ tag }) => tag.uid))).toEqual(new Set([winner]));
        expect(cloud.servers).toHaveLength(2);
        await user.destroy();
      }
    },
  );

  test("a server that a listing misses is found by its port", async () => {
    await user.apply(one);
    cloud.intercept = ({ line }) => (line.endsWith("servers/detail") ? [200, { servers: [] }] : undefined);
    expect(await user.apply(one)).toEqual([]);
    await user.destroy();
    expect(cloud.servers).toEqual([]);
  });

  test("an error that quotes the request shows no user data, password or token", async () => {
    let sent;
    cloud.intercept = (call) => {
      if (!isCreate(call)) return undefined;
      sent = [call.body.server.user_data, password, call.headers["x-auth-token"]];
      return [400, { badRequest: { code: 400, message: `Invalid input. Value: ${sent.join(", ")}.\n\u001b[2J` } }];
    };
    await expect(user.apply(one)).rejects.toThrow(
      /servers: Invalid input. Value: \[removed], \[removed], \[removed]. \[2J$/,
    );
    expect(atob(sent[0])).toContain("PRIVATE KEY");
  });

  test("a server that held a node and is now in ERROR counts as failed, and not as new", async () => {
    await user.apply(one);
    cloud.servers[0].status = "ERROR";
    expect(await user.machinesOf(one).list()).toMatchObject([{ state: "failed" }]);
  });

  test("a server that the cloud would keep for a while is deleted by force", async () => {
    await user.apply(one);
    cloud.intercept = ({ line, body }) => {
      if (line.startsWith("DELETE /compute/v2.1/servers/")) cloud.servers[0].status = "SOFT_DELETED";
      else if (body?.forceDelete === null) cloud.servers.pop();
      else return undefined;
      return [202];
    };
    await user.destroy();
    expect(cloud.servers).toEqual([]);
  });

  test("resources from a newer keeladm are left alone", async () => {
    await user.apply(one);
    const { metadata } = cloud.servers[0];
    const mark = metadata.keeladm;
    expect(mark).toBe("keeladm/1 cluster=prod uid=a-uid part=prod-control-1 pool=control");
    metadata.keeladm = mark.replace("/1", "/2");
    await expect(user.destroy()).rejects.toThrow("format version 2");
    metadata.keeladm = mark;
  });
});
