import { execFile } from "node:child_process";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { program } from "../cli/program.ts";
import { expectedIstio, istioFlags } from "./expected.ts";

/** With no cluster to find. */
const keeladm = (...args) =>
  new Promise((resolve) => {
    const env = { KUBECONFIG: `${program}.absent` };
    execFile(process.execPath, [program, ...args], { env }, (error, stdout, stderr) =>
      resolve({ status: error?.code ?? 0, stdout, stderr }),
    );
  });

test("--dry-run prints every field, as Kubernetes reads YAML", async () => {
  const { stdout } = await keeladm("expose", ...istioFlags, "--namespace-uid", "1234", "--dry-run");
  const objects = parseAllDocuments(stdout, { version: "1.1" }).map((document) => document.toJS());
  expect(objects).toEqual(expectedIstio("1234"));
});

test("--dry-run makes up no owner, and says so", async () => {
  const { stdout, stderr } = await keeladm("expose", ...istioFlags, "--dry-run", "-o", "json");
  expect(JSON.parse(stdout).items[0].metadata).not.toHaveProperty("ownerReferences");
  expect(stderr).toContain("without --namespace-uid");
});

test.each([
  ["expose --via istio", "'--host <name>' not specified"],
  ["expose --via istio --host ,", "name at least one host"],
  ["expose --via istio --host a.example --gateway-label app", "takes KEY=VALUE"],
  ["expose --via istio --host a.example --gateway-label a=1,a=2", "two values"],
  ["expose --via istio --host a.example --gateway a/b", "--gateway does not go with --via istio"],
  ["expose --via gateway-api --host a.example --proxy-cluster-ip ::1", "--proxy-cluster-ip does not go with"],
  ["expose --via gateway-api --host a.example", "needs --gateway"],
  ["unexpose", "there is no kubeconfig"],
])("%s is bad usage", async (words, message) => {
  expect(await keeladm(...words.split(" "), "--service", "api", "-n", "a")).toEqual({
    status: 2,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});
