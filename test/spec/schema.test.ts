import { expect, test } from "vitest";
import { parse } from "yaml";
import * as z from "zod";
import { clusterSchema } from "../../src/spec/json-schema.ts";
import { complete, smallest, withHosts } from "./files.ts";

// Built from the printed JSON Schema alone, as an editor's validator is.
const validator = z.fromJSONSchema(JSON.parse(JSON.stringify(clusterSchema())));
const accepts = (text: string) => validator.safeParse(parse(text)).success;

test.each([
  ["the smallest file", smallest],
  ["every key", complete],
  ["a quoted port", `${smallest}  ssh: {port: "22"}`],
  ["local hosts", smallest.replace("hosts: [192.0.2.11]", "local: {count: 3}")],
])("accepts %s", (_, text) => {
  expect(accepts(text)).toBe(true);
});

test.each([
  ["an unknown key at the top", `${smallest}extra: 1`],
  ["an unknown key in a pool", `${smallest}    lables: {}`],
  ["an unknown key in a host", withHosts("[{address: a, nmae: b}]")],
  ["a literal password", `${smallest}  ssh: {sudoPassword: hunter2}`],
  ["an unknown role", smallest.replace("control-plane", "master")],
  ["a missing version", smallest.replace("version: 1.34.3", "")],
])("rejects %s", (_, text) => {
  expect(accepts(text)).toBe(false);
});

test("offers editors the choices, the default and a description", () => {
  expect(clusterSchema()).toHaveProperty("properties.spec.properties.kubernetes.properties.kubeProxy.properties.mode", {
    type: "string",
    enum: ["nftables", "iptables"],
    default: "nftables",
  });
  expect(clusterSchema()).toHaveProperty(
    "properties.spec.properties.ssh.description",
    "What is left out comes from ~/.ssh/config",
  );
});
