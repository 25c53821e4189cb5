import { expect, test } from "vitest";
import { describeContents } from "../../src/resources/addons/losses.ts";
import { wasMade } from "../../src/resources/addons/ownership.ts";
import { busyRefusal, chartObjects, isForeign, labelsOfNext, leftoverOf } from "../../src/resources/addons/release.ts";

const release = (...revisions) => ({
  name: "app",
  namespace: "web",
  revisions: revisions.map(([status, labels], index) => ({ number: index + 1, status, metadata: { labels } })),
});
const ours = (revision) => ({ "keeladm/addon": "app", "keeladm/revision": `${revision}` });

test("a pending revision is keeladm's only if it has its own number, and not one that Helm has copied", () => {
  const deployed = ["deployed", ours(1)];
  expect(labelsOfNext(release(deployed))).toBe("keeladm/addon=app,keeladm/revision=2");
  const own = release(deployed, ["pending-upgrade", ours(2)]);
  expect([leftoverOf(own)?.number, busyRefusal(own)]).toEqual([2, undefined]);
  for (const pending of [
    ["pending-upgrade", ours(1)],
    ["pending-rollback", ours(1)],
    ["pending-install", {}],
  ]) {
    const theirs = release(deployed, pending);
    expect([leftoverOf(theirs), busyRefusal(theirs)?.exitStatus]).toEqual([undefined, 4]);
  }
});

test.each([
  ["no release", release(), undefined, false],
  ["no label and no record", release(["deployed", {}]), undefined, true],
  ["no label and a first record", release(["deployed", {}]), {}, false],
  ["no label and a record that wants one", release(["deployed", {}]), { labelled: true }, true],
  ["a rollback to before the label", release(["superseded", ours(1)], ["deployed", {}]), { labelled: true }, false],
  ["a kept history, installed anew", release(["uninstalled", ours(1)], ["deployed", {}]), { labelled: true }, true],
])("whose a release is, with %s", (_name, found, record, foreign) => {
  expect(isForeign(found, record)).toBe(foreign);
});

test("a chart's objects are read as Helm reads them", () => {
  const manifest = `---
# Source: app/templates/empty.yaml
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  labels: {a: b, a: c}
  annotations: {helm.sh/resource-policy: keep}
---
{apiVersion: v1, kind: List, items: [{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: other}}]}
`;
  for (const text of [manifest, manifest.replaceAll("\n", "\r\n")])
    expect(chartObjects(text, "web")).toEqual([
      { group: "", kind: "PersistentVolumeClaim", namespace: "web", name: "data", kept: true },
      { group: "apps", kind: "StatefulSet", namespace: "other", name: "db", kept: false },
    ]);
});

test("an object that Helm has taken over is no longer an add-on's to delete", () => {
  const annotations = { "keeladm/origin": "made", "meta.helm.sh/release-name": "app" };
  const managedBy = (manager) => ({ metadata: { annotations, managedFields: [{ manager }] } });
  expect([wasMade(managedBy("keeladm")), wasMade(managedBy("helm"))]).toEqual([true, false]);
});

test("contents start with the data, count what they leave out, and say what could not be read", () => {
  const listed = (kind, name, ownerReferences) => ({ group: "", kind, name, metadata: { ownerReferences } });
  const claims = "abcdefg".split("").map((name) => listed("PersistentVolumeClaim", name, [{}]));
  const objects = [listed("ConfigMap", "settings"), listed("Pod", "web-0", [{}]), ...claims];
  expect(describeContents({ objects, unread: ["a.example"] }, false)).toBe(
    "with PersistentVolumeClaim a, b, c, d, e and 2 more; ConfigMap settings; " +
      "whatever it has of a.example, which could not be listed",
  );
});
