import { expect, test } from "vitest";
import { canRemove, canRestart, failuresTolerated } from "../../../src/clients/etcd/quorum.ts";

/** One letter for each member: `u` is up, `d` is down, and `l` is a learner that is up. */
const etcd = (letters) =>
  letters.split("").map((letter, id) => ({ id: `${id}`, learner: letter === "l", healthy: letter !== "d" }));

test.each([
  ["", -1],
  ["u", 0],
  ["uu", 0],
  ["ud", -1],
  ["uuu", 1],
  ["uud", 0],
  ["udl", -1],
  ["uuuu", 1],
  ["uuuuu", 2],
])("%j can take %i more failures", (members, failures) => {
  expect(failuresTolerated(etcd(members))).toBe(failures);
});

test.each([
  ["u", false],
  ["uu", true],
  ["du", false],
  ["lu", true],
  ["duu", true],
  ["uud", false],
  ["uuud", true],
  ["dduu", false],
  ["uuudd", false],
])("the first of %j can be removed: %s", (letters, allowed) => {
  const members = etcd(letters);
  expect(canRemove(members, members[0])).toBe(allowed);
});

test.each([
  ["u", true],
  ["uu", true],
  ["uuu", true],
  ["uud", false],
  ["duu", true],
  ["uudl", false],
  ["uuud", false],
  ["uuuud", true],
])("the first of %j can be restarted: %s", (letters, allowed) => {
  const members = etcd(letters);
  expect(canRestart(members, members[0])).toBe(allowed);
});
