import { X509Certificate } from "node:crypto";
import { rootCertificates } from "node:tls";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { readIncludedFiles } from "../../src/state/included-files.ts";
import { inFreshFolder } from "../cli/program.ts";

const { at, put } = inFreshFolder();

function read(content, kubernetes) {
  put("file", content);
  return readIncludedFiles({ kubernetes, directory: at() });
}

test("an audit policy keeps its booleans and its empty group, however it was typed", async () => {
  const text =
    "apiVersion: audit.k8s.io/v1\r\nkind: Policy\r\nomitManagedFields: True\r\nrules: [{level: None, resources: [{group: ''}]}]";
  expect(parse((await read(`\uFEFF${text}`, { audit: { policyFile: "file" } })).auditPolicy)).toEqual({
    apiVersion: "audit.k8s.io/v1",
    kind: "Policy",
    omitManagedFields: true,
    rules: [{ level: "None", resources: [{ group: "" }] }],
  });
});

test("an issuer's CA is the same in PEM, with any line ends, and in DER, and nothing else in its file goes along", async () => {
  const certificate = new X509Certificate(rootCertificates[0]);
  const pem = certificate.toString();
  const withKey = `-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n${pem}`;
  for (const content of [pem, pem.replaceAll("\n", "\r\n"), pem.replaceAll("\n", "\r"), certificate.raw, withKey])
    expect((await read(content, { oidc: { caFile: "file" } })).oidcCa).toBe(pem);
});
