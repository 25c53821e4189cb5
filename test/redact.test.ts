import { generateKeyPairSync } from "node:crypto";
import { expect, test } from "vitest";
import { lineRedactor, redact, redactValue } from "../src/redact.ts";

const certificateKey = "0f".repeat(32);

test.each([
  ["join with abcdef.0123456789abcdef now", "join with [removed] now"],
  [`--certificate-key ${certificateKey} --v=5`, "--certificate-key [removed] --v=5"],
  [`Using certificate key:\n${certificateKey}\nnext`, "Using certificate key:\n[removed]\nnext"],
  ["a\n-----BEGIN EC PRIVATE KEY-----\nMHc\n-----END EC PRIVATE KEY-----\nb", "a\n[removed]\nb"],
  ["cut off: -----BEGIN PRIVATE KEY-----\nMHc", "cut off: [removed]"],
  ["client-key-data: LS0tLS1CRUdJTiBSU0E=", "client-key-data: [removed]"],
  ["got eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.c2ln back", "got [removed] back"],
  ["https://me:p@ss@proxy.example.com:3128/a", "https://me:[removed]@proxy.example.com:3128/a"],
  ["sent Bearer abcdefgh123", "sent Bearer [removed]"],
  ["--oidc-client-secret=hunter2 --v=2", "--oidc-client-secret=[removed] --v=2"],
  ["AWS_SECRET_KEY=hunter2", "AWS_SECRET_KEY=[removed]"],
  ['  password = "two words"', "  password = [removed]"],
  ["password:   'two words'", "password:   [removed]"],
  [String.raw`{"password":"a\"b","user":"me"}`, '{"password":[removed],"user":"me"}'],
  [String.raw`{\"token\":\"abc\",\"a\":1}`, String.raw`{\"token\":[removed],\"a\":1}`],
  ["- name: DB_PASSWORD\n  value: two words\n- name: A", "- name: DB_PASSWORD\n  value: [removed]\n- name: A"],
])("%j", (text, shown) => {
  expect(redact(text)).toBe(shown);
});

test.each([
  "--token-auth-file=/etc/tokens.csv --authorization-mode=Node,RBAC",
  "--discovery-token-ca-cert-hash sha256:0f0f",
  "--skip-token-print --v=5",
  "https://192.0.2.1:6443/api?user=a@b",
  "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----",
  "authorization:\n  mode: Webhook",
])("%j holds no secret", (text) => {
  expect(redact(text)).toBe(text);
});

// A pattern that rescanned the line from each of these starts would never finish.
test.each(["eyJ-", "a.", "-----BEGIN ", "://a:", "name: ", "--a", " "])("a megabyte of %j is got through", (piece) => {
  const text = `${piece.repeat(2 ** 20 / piece.length)}\ntoken=hunter2`;
  expect(redact(text).slice(-16)).toBe("\ntoken=[removed]");
});

test.each(["eyJ", "Bearer ", "token=", 'token="', "name: token\nvalue: "])("a huge secret after %j goes", (start) => {
  expect(redact(`${start}${"a".repeat(2 ** 24)}`).slice(-9)).toBe("[removed]");
});

test("a value goes by its name, or else by its looks", () => {
  expect(redactValue("oidc-client-secret", "two words")).toBe("[removed]");
  for (const name of ["DB_PASS", "ENCRYPTION_KEY", "MYSQL_PWD", "tls.key"])
    expect(redactValue(name, "x")).toBe("[removed]");
  for (const name of ["key", "topologyKey", "BYPASS", "anonymous-auth"]) expect(redactValue(name, "x")).toBe("x");
  expect(redactValue("token-auth-file", "/etc/tokens")).toBe("/etc/tokens");
  expect(redactValue("proxy", "http://a:b@c")).toBe("http://a:[removed]@c");
});

const keyLines = generateKeyPairSync("rsa", { modulusLength: 2048 })
  .privateKey.export({ type: "pkcs1", format: "pem" })
  .trim()
  .split("\n");
const byLine = (lines) => lines.map(lineRedactor());

test.each(["", "2030-01-31T23:59:00+0000 cp1 kubelet[7]: "])("a key goes from lines that start with %j", (prefix) => {
  const key = keyLines.map((line) => prefix + line);
  const body = key.slice(1).map(() => "[removed]");
  expect(byLine(["before", ...key, "after"])).toEqual(["before", `${prefix}[removed]`, ...body, "after"]);
  expect(byLine([...key.slice(5), "after"])).toEqual([...body.slice(4), "after"]);
  expect(redact([...key.slice(5), "after"].join("\n"))).toBe("[removed]\nafter");
});

test("a key on one line hides no other, and one that never ends hides only so many", () => {
  expect(byLine([`key ${keyLines.join("\\n")} read`, "after"])).toEqual(["key [removed] read", "after"]);
  expect(byLine([keyLines[0], ...Array(300).fill("after")]).at(-1)).toBe("after");
});

test("a secret goes whose name is on the line before it", () => {
  const hex = "0f".repeat(32);
  expect(byLine([hex, "Using certificate key:", hex])).toEqual([hex, "Using certificate key:", "[removed]"]);
  expect(byLine(["- name: DB_PASSWORD", "  value: hunter2"])).toEqual(["- name: DB_PASSWORD", "  value: [removed]"]);
});
