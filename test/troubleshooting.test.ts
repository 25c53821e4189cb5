import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const page = readFileSync("docs/troubleshooting.md", "utf8");
/** The page sets a message in bold code, and nothing else. */
const messages = [...page.matchAll(/\*\*`([^`]+)`\*\*/g)].map(([, message]) => message);

const code = readdirSync("src", { recursive: true })
  .filter((path) => path.endsWith(".ts"))
  .flatMap((path) => readFileSync(join("src", path), "utf8").split("\n"))
  .filter((line) => !/^\s*(\/\/|\/?\*)/.test(line));

const escaped = (text) => text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");

/** A `…` must stand where the code puts in a value. */
function isPrinted(message) {
  const pattern = new RegExp(message.split("…").map(escaped).join("\\$\\{.+\\}"));
  return code.some((line) => pattern.test(line));
}

test.each(messages)("keeladm prints %s", (message) => {
  expect(isPrinted(message)).toBe(true);
});

test("every entry of the page begins with a message, so none goes unchecked", () => {
  expect(messages).not.toEqual([]);
  expect(page.match(/^- (?!\*\*`).*/gm)).toBeNull();
});

test("a reworded message is noticed", () => {
  expect(isPrinted("the login was denied: …")).toBe(false);
  expect(isPrinted("the login … refused")).toBe(false);
});
