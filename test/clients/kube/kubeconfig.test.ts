import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { credentialsIn, mergeKubeconfig, renderKubeconfig } from "../../../src/clients/kube/kubeconfig.ts";

const login = { name: "007", userName: "on", server: "https://[2001:db8::1]:6443", ca: "CA\n" };
const added = renderKubeconfig({ ...login, user: { cert: "CERT\n", key: "KEY\n" } });
const merge = (existing: string) => mergeKubeconfig(existing, added, "config");
/** As kubectl reads it. */
const read = (text: string) => parse(text, { version: "1.1" });

const existing = `# My clusters
apiVersion: v1
kind: Config
clusters:
- name: work # do not touch
  cluster:
    server: https://work.example.com
    insecure-skip-tls-verify: yes
users:
- name: me
  user:
    token: 00123456789012345678901234
contexts:
- name: work
  context:
    cluster: work
    user: me
current-context: work # for now
`;

test("a rendered kubeconfig keeps its names as text, and gives its credentials back", () => {
  expect(read(added).contexts).toEqual([{ name: "007", context: { cluster: "007", user: "on" } }]);
  expect(credentialsIn(added, "admin.conf")).toEqual({ ca: "CA\n", cert: "CERT\n", key: "KEY\n" });
});

test.each(["", "key: [hunter2", "clusters: [{name: a}]", renderKubeconfig({ ...login, user: { token: "hunter2" } })])(
  "a file with no certificate is named, and not quoted (%#)",
  (text) => {
    expect(() => credentialsIn(text, "admin.conf")).toThrow(/^admin\.conf holds no client certificate$/);
  },
);

describe("merging", () => {
  test("adds the entries, and makes the context current", () => {
    const [before, ours] = [read(existing), read(added)];
    expect(read(merge(existing))).toEqual({
      ...ours,
      clusters: [...before.clusters, ...ours.clusters],
      users: [...before.users, ...ours.users],
      contexts: [...before.contexts, ...ours.contexts],
    });
  });

  test("keeps every other line as it was typed", () => {
    const lines = existing.replace("current-context: work", 'current-context: "007"').split("\n");
    expect(merge(existing).split("\n")).toEqual(expect.arrayContaining(lines));
  });

  test("replaces entries of the same name", () => {
    const older = renderKubeconfig({ ...login, server: "https://old", user: { token: "old" } });
    expect(merge(mergeKubeconfig(existing, older, "config"))).toBe(merge(existing));
  });

  test("keeps CRLF, and reads past a BOM", () => {
    expect(merge(`\uFEFF${existing.replaceAll("\n", "\r\n")}`)).toBe(merge(existing).replaceAll("\n", "\r\n"));
  });

  test.each(["", "\uFEFF"])("keeps JSON as JSON (%#)", (start) => {
    const json = JSON.stringify(read(existing), null, "\t");
    expect(JSON.parse(merge(start + json))).toEqual(read(merge(existing)));
  });

  test.each(["", "\uFEFF\r\n", "---\n", "apiVersion: v1\nkind: Config\nclusters: null\nusers: []\ncontexts:\n"])(
    "fills %j",
    (text) => {
      expect(read(merge(text))).toEqual(read(added));
    },
  );

  test("keeps the comments of a file that has nothing else", () => {
    expect(merge("# Mine\n")).toBe(`# Mine\n${added}`);
  });

  test.each([
    ["token: hunter2\ntoken: hunter2", "duplicate key"],
    ['token: "hunter2', "missing char"],
    ["hunter2", "it is not a mapping"],
    ["users: hunter2", "users is not a list"],
    ["kind: hunter2", "its kind is not Config"],
    ["token: *hunter2", "an alias in it would have no anchor"],
  ])("refuses %j without quoting it", (text, why) => {
    expect(() => merge(text)).toThrow(new RegExp(`^config is not a kubeconfig \\(${why}\\), so it was left as it is$`));
  });
});
