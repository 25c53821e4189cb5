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
  hostedKeys(desired, "uid"),
  hostedEtcdRestarts(desired),
  hostedMembers(desired),
  surplusMembers(desired),
];
const claim = (name, uid) => ({ kind: "PersistentVolumeClaim", metadata: { name: `data-${name}`, uid } });

/** Each letter is a member: up, down, with a lost volume, or on a new claim and serving (r) or starting (s). */
function running(members, hosted = {}, file = {}) {
  const names = [...members.matchAll(/./g)].map((_, ordinal) => `team-etcd-${ordinal}`);
  const fresh = hostedState({ hosted: { replicas: names.length } });
  const record = { ...fresh.record, volumes: Object.fromEntries(names.map((name) => [name, "first"])) };
  const revision = revisionOf(wantedPods(fresh, desired).etcd);
  const hosting = {
    store: { record, keys: {} },
    objects: names.map((name, at) => claim(name, "lrs".includes(members[at]) ? "second" : "first")),
    pods: names.map((name, at) => ({
      name,
      part: "etcd",
      revision,
      image: "etcd:3.6.5-0",
      hasFailed: "dl".includes(members[at]),
      notReady: members[at] === "u" ? undefined : "it is down",
    })),
  };
  const etcd = names.map((name, at) => ({
    id: name,
    name,
    address: `${name}.team.svc`,
    healthy: "ur".includes(members[at]),
    leader: at === members.search(/[ur]/),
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

test("the one member that is to stay may be the one that has lost its volume", () => {
  expect(planOf(running("luu", { replicas: 1 })).map((stage) => stage.replace(/-etcd-member.*-/, " "))).toEqual([
    "remove 0",
    "add 0",
    "remove 2",
    "remove 1",
  ]);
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

const inputsOf = (state, resource) => resource.diff(state).changes.map(({ input }) => input);
const altered = (state, { record = {}, hosting = {}, ...rest }) => ({
  ...state,
  ...rest,
  hosting: { ...state.hosting, ...hosting, store: { keys: {}, record: { ...state.record, ...record } } },
});
const stopped = (state) => altered(state, { hosting: { pods: [] }, etcd: undefined });

test("a run that was killed once etcd knew of a new member is finished by the next", () => {
  const state = running("u", { replicas: 3 });
  const learner = { id: "new", name: "", address: "team-etcd-1.team.svc", healthy: false, learner: true };
  expect(planOf({ ...state, etcd: [...state.etcd, learner] })).toEqual([
    "add-etcd-member team-etcd-1",
    "add-etcd-member team-etcd-2",
  ]);
});

test("a stopped cluster starts before any member joins, or is taken for lost", () => {
  expect(planOf(stopped(running("u", { replicas: 2 })))).toEqual(["start-etcd", "add-etcd-member team-etcd-1"]);
  expect(planOf(stopped(running("lll")))).toEqual(["start-etcd"]);
});

test("a claim that is bound anew with its data is not taken for lost, and is recorded once it serves", () => {
  expect(planOf(running("usu"))).toEqual([]);
  expect(planOf(running("uru"))).toEqual(["record-volumes"]);
});

test("of two members that join anew, the first is told only of those that etcd has", () => {
  const state = running("uuudd");
  const volumes = Object.fromEntries(Object.entries(state.record.volumes).slice(0, 3));
  const { objects } = inputsOf(
    altered(state, { record: { volumes }, etcd: state.etcd.slice(0, 3) }),
    hostedMembers(desired),
  )[0];
  const { data } = objects.find(({ kind }) => kind === "ConfigMap");
  expect(data.ETCD_INITIAL_CLUSTER.match(/\d(?==)/g)).toEqual(["0", "1", "2", "3"]);
});

test("no version changes with no snapshot before it, or goes back over data that a newer one has written", () => {
  const patched = running("u", {}, { spec: { kubernetes: { version: "1.34.4" } } });
  expect(planOf(stopped(patched))).toContain("no snapshot could be taken");
  const state = running("u");
  const pods = [{ ...state.hosting.pods[0], runs: true, image: "etcd:3.7.0-0" }];
  expect(planOf(altered(state, { hosting: { pods } }))).toContain("already runs etcd:3.7.0-0");
});
