import fc from "fast-check";
import { expect, test } from "vitest";
import { Links, Spread } from "../../src/artifacts/delivery/spread.ts";

const seeded = { seed: 19, numRuns: 200 };

/** Each transfer ends when the scheduler says. */
async function spread(scheduler, count, { reaches = () => true, breaks = () => false, links = new Links() } = {}) {
  const [file, has, serving] = [new Spread(links), new Set(), new Map()];
  const seen = { uploads: 0, tries: 0, mostServed: 0 };
  const ways = (taker) => ({
    async fromOperator() {
      seen.uploads++;
      await scheduler.schedule(Promise.resolve());
      if (breaks(taker)) throw new Error("the connection was lost");
      has.add(taker);
    },
    async fromPeer(holder) {
      expect(has).toContain(holder);
      seen.tries++;
      serving.set(holder, (serving.get(holder) ?? 0) + 1);
      seen.mostServed = Math.max(seen.mostServed, serving.get(holder));
      await scheduler.schedule(Promise.resolve());
      serving.set(holder, serving.get(holder) - 1);
      if (breaks(taker)) throw new Error("the connection was lost");
      if (reaches(taker, holder)) has.add(taker);
      return has.has(taker);
    },
  });
  const hosts = Array.from({ length: count }, (_, host) => host);
  const ends = await scheduler.waitFor(
    Promise.allSettled(
      hosts.map((host) => scheduler.schedule(Promise.resolve()).then(() => file.join(host, ways(host)))),
    ),
  );
  expect(ends.map(({ value }) => value === true)).toEqual(hosts.map((host) => has.has(host)));
  return { ...seen, holders: has.size, direct: ends.filter(({ value }) => value === false).length };
}

const always = (check) => fc.assert(fc.asyncProperty(fc.scheduler(), fc.integer({ min: 2, max: 40 }), check), seeded);

test("hosts that reach each other cost one upload, and none serves more than two at once", () =>
  always(async (scheduler, count) => {
    const { mostServed, ...seen } = await spread(scheduler, count);
    expect(seen).toEqual({ uploads: 1, tries: count - 1, holders: count, direct: 0 });
    expect(mostServed).toBeLessThanOrEqual(2);
  }));

test("one host behind a firewall costs a few uploads, and not one for each", () =>
  always(async (scheduler, count) => {
    const { uploads, direct, holders } = await spread(scheduler, count, { reaches: (...pair) => !pair.includes(0) });
    expect(holders + direct).toBe(count);
    expect(uploads + direct).toBeLessThanOrEqual(3);
  }));

test("hosts that reach nobody soon stop trying, for the next file too", () =>
  always(async (scheduler, count) => {
    const options = { reaches: () => false, links: new Links() };
    const [first, second] = [await spread(scheduler, count, options), await spread(scheduler, count, options)];
    for (const { uploads, direct } of [first, second]) expect(uploads + direct).toBe(count);
    expect(first.tries + second.tries).toBeLessThanOrEqual(12);
  }));

test("a host whose connection breaks holds nobody up", () =>
  always(async (scheduler, count) => {
    const { holders } = await spread(scheduler, count, { breaks: (host) => host % 3 === 0 });
    expect(holders).toBe(count - Math.ceil(count / 3));
  }));
