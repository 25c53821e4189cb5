import { expect, test } from "vitest";
import { schedule } from "../../src/engine/schedule.ts";
import { hostingChecks } from "../../src/resources/hosted/checks.ts";
import { hostedMembers, surplusMembers } from "../../src/resources/hosted/members.ts";
import { revisionOf, wantedPods } from "../../src/resources/hosted/objects/wanted.ts";
import { hostedKeys } from "../../src/resources/hosted/pki/resource.ts";
import { hostedEtcdRestarts } from "../../src/resources/hosted/rollouts.ts";
import { desired, hostedState } from "./states.ts";

const resources = [
  hostingChecks(desired),
  hostedKeys("uid"),
  hostedEtcdRestarts(desired),
  hostedMembers(desired),
  surplusMembers(desired),
];
const claim = (name, uid) => ({ kind: "PersistentVolumeClaim", metadata: { name: `data-${name}`, uid } });

/** Each letter is a member: up, down, or with a lost volume. */
function running(members, hosted = {}, file = {}) {
  const names = [...members.matchAll(/./g)].map((_, ordinal) => `team-etcd-${ordinal}`);
  const fresh = hostedState({ hosted: { replicas: names.length } });
  const record = { ...fresh.record, volumes: Object.fromEntries(names.map((name) => [name, "first"])) };
  const revision = revisionOf(wantedPods(fresh, desired).etcd);
  const hosting = {
    store: { record, keys: {} },
    objects: names.map((name, at) => claim(name, members[at] === "l" ? "second" : "first")),
    pods: names.map((name, at) => ({
      name,
      part: "etcd",
      revision,
      notReady: members[at] === "u" ? undefined : "it is down",
    })),
  };
  const etcd = names.map((name, at) => ({
    id: name,
    name,
    address: `${name}.team.svc`,
    healthy: members[at] === "u",
    leader: at === members.indexOf("u"),
    learner: false,
  }));
  return hostedState({ hosted: { replicas: names.length, ...hosted }, ...file }, hosting, etcd);
}

function planOf(state) {
  const { stages, problems } = schedule(resources, state, {});
  if (problems.length > 0) return problems.map(({ message }) => message).join();
  return stages.map((stage) => stage.map(({ kind, subject, node }) => [kind, subject ?? node].join(" ").trim()).join());
}

test("members come and go one at a time, and at the end", () => {
  expect(planOf(running("uuu"))).toEqual([]);
  expect(planOf(running("u", { replicas: 3 }))).toEqual(["add-etcd-member team-etcd-1", "add-etcd-member team-etcd-2"]);
  expect(planOf(running("uuu", { replicas: 1 }))).toEqual([
    "remove-etcd-member team-etcd-2",
    "remove-etcd-member team-etcd-1",
  ]);
});

test("no member goes if that would cost the quorum", () => {
  expect(planOf(running("duu", { replicas: 1 }))).toContain("quorum");
  expect(planOf(running("uud", { replicas: 1 }))).toHaveLength(2);
});

test("a member that is down keeps its volume, and one that has lost it joins anew", () => {
  expect(planOf(running("udu"))).toEqual([]);
  expect(planOf(running("ulu"))).toEqual(["remove-etcd-member team-etcd-1", "add-etcd-member team-etcd-1"]);
});

test.each(["l", "ul", "ull"])("with the members %s, only a backup helps", (members) => {
  expect(planOf(running(members))).toContain("has lost its quorum with the volumes");
});

test("a new flag restarts the members in turn, and first one that is down", () => {
  const file = { spec: { kubernetes: { etcd: { extraArgs: { "log-level": "warn" } } } } };
  expect(
    planOf(running("uuu", {}, file))
      .map((stage) => stage.replace(/.* /, ""))
      .sort(),
  ).toEqual(["team-etcd-0", "team-etcd-1", "team-etcd-2"]);
  expect(planOf(running("udu", {}, file))).toEqual(["update-control-plane"]);
});

test("volumes whose keys are gone get no new ones", () => {
  expect(planOf(hostedState({}, { objects: [claim("team-etcd-0", "first")] }))).toContain(
    "and not its Secret team-keys",
  );
});

test.each([{ storageClass: "slow" }, { volumeSizeGiB: 20 }])("%j cannot be changed later", (hosted) => {
  expect(planOf(running("u", hosted))).toContain(
    `cannot be changed in a running cluster: hosted.${Object.keys(hosted)[0]}`,
  );
});
