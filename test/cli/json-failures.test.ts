import { expect, test } from "vitest";
import { smallest } from "../spec/files.ts";
import { inFreshFolder } from "./program.ts";

const { put, keeladm } = inFreshFolder();

// ssh is told to reach each host through a command that fails, so nothing is dialled.
function withSilentHost() {
  put("ssh_config", "ProxyCommand false\n");
  put("cluster.yaml", `${smallest}  ssh: {configFile: ./ssh_config}\n`);
}

test.each([
  ["plan", 1, { node: expect.any(String) }],
  ["apply", 1, { node: expect.any(String) }],
  ["kubeconfig", 1, { node: expect.any(String) }],
  ["destroy", 4, { hint: expect.stringContaining("--confirm") }],
  ["restore absent.backup", 2, { message: expect.stringContaining("cannot read the backup") }],
  ["apply --plan absent.plan", 2, { message: "absent.plan does not exist" }],
  ["apply --plan cluster.yaml", 2, { message: "cluster.yaml is not a saved plan" }],
  ["validate -f absent.yaml", 2, { hint: expect.stringContaining("keeladm init") }],
  ["plan --no-such-flag", 2, { message: expect.stringContaining("unknown option") }],
])("%s prints one JSON value when it fails", (words, status, problem) => {
  withSilentHost();
  const result = keeladm(`${words} -o json`);
  expect({ status: result.status, ...JSON.parse(result.stdout) }).toMatchObject({ status, problems: [problem] });
});

test.each(["-o json", "-ojson", "--output=json"])("a wrong file does, with %s, and gives the place", (flag) => {
  put("cluster.yaml", `${smallest}  pols: []\n`);
  expect(JSON.parse(keeladm(`validate ${flag}`).stdout).problems).toMatchObject([
    { file: "cluster.yaml", line: expect.any(Number) },
  ]);
});

test("a result that was printed is not followed by a second value", () => {
  withSilentHost();
  const { status, stdout } = keeladm("status --check -o json");
  expect({ status, ...JSON.parse(stdout) }).toMatchObject({ status: 3, healthy: false });
});

test("exec gives its problems beside its results", () => {
  withSilentHost();
  const { status, stdout } = keeladm("exec -o json -- true");
  expect({ status, ...JSON.parse(stdout) }).toMatchObject({
    status: 1,
    results: [{ status: null }],
    problems: [{ node: expect.any(String) }],
  });
});

test("the words after -- are another program's", () => {
  expect(keeladm("exec -- kubectl -o json").stdout).toBe("");
});
