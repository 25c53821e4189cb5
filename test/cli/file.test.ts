import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { clusterSchema } from "../../src/spec/json-schema.ts";
import { smallest, withHosts } from "../spec/files.ts";
import { inFreshFolder } from "./program.ts";

const { at, put, keeladm } = inFreshFolder();

describe("init", () => {
  test("points editors at a schema that it writes beside the file", () => {
    put("a/keep", "");
    keeladm("init --control-plane 192.0.2.1 -f a/c.yaml");
    const [, path] = /^# yaml-language-server: \$schema=(.*)/.exec(readFileSync(at("a/c.yaml"), "utf8"));
    expect(JSON.parse(readFileSync(at("a", path), "utf8"))).toEqual(JSON.parse(keeladm("schema").stdout));
  });

  test("writes a file that validate finds by itself", () => {
    expect(keeladm("init --control-plane me@192.0.2.1-192.0.2.3 --worker a,b --worker [2001:db8::1]:22")).toEqual({
      status: 0,
      stdout: "",
      stderr: "Wrote cluster.yaml, and keeladm.schema.json for editors. Next: keeladm plan\n",
    });
    expect(keeladm("validate").stdout).toBe("prod is valid: Kubernetes 1.34.3, 3 control planes, 3 workers\n");
  });

  test("can be piped into validate", () => {
    const { stdout } = keeladm("init -f - --control-plane a --name lab --kubernetes-version v1.33.1");
    expect(keeladm("validate -f -", stdout).stdout).toBe(
      "lab is valid: Kubernetes 1.33.1, 1 control plane, 0 workers\n",
    );
    expect(readdirSync(at())).toEqual([]);
  });

  test("replaces a file only with --force", () => {
    const path = at("cluster.yaml");
    writeFileSync(path, "mine");
    expect(keeladm("init --control-plane a")).toMatchObject({ status: 2, stderr: expect.stringContaining("--force") });
    expect(readFileSync(path, "utf8")).toBe("mine");
    expect(keeladm("init --control-plane a --force").status).toBe(0);
    expect(readFileSync(path, "utf8")).toContain("kind: Cluster");
  });

  test("writes nothing for bad hosts, and names no position in a file that nobody has seen", () => {
    expect(keeladm("init --control-plane a --worker a")).toEqual({
      status: 2,
      stdout: "",
      stderr: "error: the host a is listed twice\n",
    });
    expect(readdirSync(at())).toEqual([]);
  });
});

describe("validate", () => {
  const misspelt = `${smallest}  ssh: {usr: me}`;
  const message = 'unknown key "usr" in spec.ssh; did you mean "user"?';

  test("prints an error's position, and no stack trace", () => {
    expect(keeladm("validate -f -", misspelt)).toEqual({ status: 2, stdout: "", stderr: `<stdin>:10:9: ${message}\n` });
  });

  test("gives errors as JSON", () => {
    const { status, stdout } = keeladm("validate -f - -o json", misspelt);
    expect(status).toBe(2);
    const errors = [{ file: "<stdin>", line: 10, column: 9, message }];
    expect(JSON.parse(stdout)).toEqual({ valid: false, errors, problems: errors });
  });

  test("passes a file with a warning", () => {
    const { status, stdout, stderr } = keeladm("validate -f - -o json", withHosts("[a, b]"));
    expect(status).toBe(0);
    expect(stderr).toMatch(/^warning: <stdin>:7:5: 2 control planes/);
    expect(JSON.parse(stdout)).toMatchObject({ valid: true, controlPlanes: 2, workers: 0, warnings: [{ line: 7 }] });
  });

  test("keeps a literal password out of --verbose too", () => {
    const { status, stdout, stderr } = keeladm("validate -f - --verbose", `${smallest}  ssh: {sudoPassword: hunter2}`);
    expect(status).toBe(2);
    expect(stdout + stderr).not.toContain("hunter2");
  });
});

test("schema prints the JSON Schema", () => {
  expect(JSON.parse(keeladm("schema").stdout)).toEqual(clusterSchema());
});

test("--help lists the commands", () => {
  expect(keeladm("--help")).toMatchObject({ status: 0, stdout: expect.stringMatching(/init[^]*validate[^]*schema/) });
});

test.each([
  ["validat", "Did you mean validate?"],
  ["validate", "cluster.yaml does not exist"],
  ["validate -o xml", "text, json"],
  ["validate other.yaml", "too many arguments"],
  ["init", "--control-plane"],
  ["init --control-plane a --kubernetes-version 1.33", '"1.33.0"'],
  ["init --control-plane a -f no/such.yaml", "cannot write no/such.yaml"],
])("`%s` is bad usage", (words, message) => {
  const { status, stdout, stderr } = keeladm(words);
  expect({ status, stdout }).toEqual({ status: 2, stdout: "" });
  expect(stderr).toContain(message);
  expect(stderr).not.toMatch(/^\s+at /m);
});
