import { expect, test } from "vitest";
import { counted, printable, table } from "../../src/cli/output.ts";

test("control characters cannot reach the terminal, but lines, tabs and letters do", () => {
  expect(printable("\u001B[2J\r\u009Bé\t日本\n")).toBe("\uFFFD[2J\uFFFD\uFFFDé\t日本\n");
});

test("a table's columns line up, with no spaces at the ends", () => {
  const rows = [
    ["NAME", "READY"],
    ["control-1", ""],
    ["w", "yes"],
  ];
  expect(table(rows)).toBe("NAME       READY\ncontrol-1\nw          yes");
  expect(table([])).toBe("");
});

test("only one is singular", () => {
  expect([0, 1, 2].map((count) => counted(count, "node"))).toEqual(["0 nodes", "1 node", "2 nodes"]);
});
