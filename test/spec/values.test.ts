import { expect, test } from "vitest";
import * as values from "../../src/spec/values.ts";

test.each([
  [values.parseVersion, "V1.34.0", "1.34.0"],
  [values.parseName, "prod-1", "prod-1"],
  [values.parseNodeName, "DB-1.Example.com", "db-1.example.com"],
  [values.parseLabelKey, "example.com/Disk_type", "example.com/Disk_type"],
  [values.parseLabelValue, "", ""],
  [values.parseTaint, "example.com/a=b:NoExecute", { key: "example.com/a", value: "b", effect: "NoExecute" }],
  [values.parseTaint, "a=:NoSchedule", { key: "a", effect: "NoSchedule" }],
  [values.parseKubeletFlagValue, "memory.available<1Gi", "memory.available<1Gi"],
  [values.parsePath, "./my keys/100% clé", "./my keys/100% clé"],
  [values.parseCount, "0", 0],
  [values.parseBoolean, "Yes", true],
  [values.parseBoolean, "off", false],
  [values.parseDuration, "1d1h1m1s", 90_061],
  [values.parseDuration, "8760h0m0s", 31_536_000],
] as const)("reads $1", (parse, text, value) => {
  expect(parse(text)).toEqual(value);
});

test.each([
  [values.parseVersion, "v1.33", 'as "1.33.0"'],
  [values.parseVersion, "latest", "write all three numbers"],
  [values.parseName, "../prod", "is not a name"],
  [values.parseName, "a".repeat(41), "at most 40"],
  [values.parseNodeName, "db_1", "is not a node name"],
  [values.parseLabelKey, "a/b/c", "is not a label key"],
  [values.parseLabelValue, "two words", "is not a label value"],
  [values.parseTaint, "a=b", "write KEY[=VALUE]:EFFECT"],
  [values.parseKubeletFlagValue, "a b", "set it under kubelet.configuration"],
  [values.parsePath, "${HOME}/key", "is not a usable path"],
  [values.parseCount, "-1", "is not a count"],
  [values.parseBoolean, "1", "neither true nor false"],
  [values.parseDuration, "6", "with its unit"],
  [values.parseDuration, "0s", "is not a duration"],
  [values.parseCaCertHash, "sha256:ab", "64 hex digits"],
] as const)("refuses $1", (parse, text, message) => {
  expect(() => parse(text)).toThrow(message);
});

test.each(["a:NoSchedule", "a=b:PreferNoSchedule"])("the taint %s is written as it was read", (text) => {
  expect(values.formatTaint(values.parseTaint(text))).toBe(text);
});
