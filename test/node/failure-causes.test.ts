import { expect, test } from "vitest";
import { explainCrashes, isCrashLooping, relevantLines } from "../../src/node/failure-causes.ts";

const logged = (text: string, second = 0) => `E0102 10:00:0${second}.000001     812 ${text}`;
const crashes = (restarts: Record<string, number>, lastWords: Record<string, string> = {}) => ({
  restarts: new Map(Object.entries(restarts)),
  lastWords: new Map(Object.entries(lastWords)),
});

test("the cause is shown once, without what follows from it", () => {
  const log = [
    logged("run.go:72] swap is on"),
    logged("run.go:72] swap is on", 1),
    logged("a.go:1] connection refused"),
  ];
  expect(relevantLines(["I0102 starting", ...log].join("\n"))).toEqual(["  run.go:72] swap is on"]);
});

test("with no cause the consequences are shown, and with no complaint the last lines", () => {
  expect(relevantLines(`starting\n${logged("a.go:1] connection refused")}`)).toEqual(["  a.go:1] connection refused"]);
  expect(relevantLines("one\ntwo\n\nthree\n", 2)).toEqual(["  two", "  three"]);
  expect(relevantLines("")).toEqual([]);
});

test("secrets are removed", () => {
  expect(relevantLines("error: bad --token=hunter2")).toEqual(["  error: bad --token=[removed]"]);
});

test("what crashed speaks before the kubelet", () => {
  const lastWords = { kubelet: "waiting", "kube-apiserver": "Error: unknown flag: --x" };
  expect(explainCrashes(crashes({ kubelet: 0, "kube-apiserver": 2 }, lastWords))).toEqual([
    "kube-apiserver keeps exiting:",
    "  Error: unknown flag: --x",
  ]);
  expect(explainCrashes(crashes({ kubelet: 0 }, lastWords))).toEqual(["kubelet says:", "  waiting"]);
});

test.each([
  [{}, { etcd: 1 }, false],
  [{}, { etcd: 2 }, true],
  [{ etcd: 7 }, { etcd: 8 }, false],
  [{ etcd: 7 }, { etcd: 2 }, true],
  [{ kubelet: 1 }, { kubelet: 5 }, false],
  [{ kubelet: 1 }, { kubelet: 6 }, true],
])("restarts from %j to %j are a crash loop: %s", (before, now, looping) => {
  expect(isCrashLooping(crashes(before), crashes(now))).toBe(looping);
});
