import { describe, expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.ts";

const newProgram = () => createProgram("0", new AbortController().signal);
const withDescendants = (command) => [command, ...command.commands.flatMap(withDescendants)];
const pathOf = (command) => (command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name());

function helpOf(command) {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return help;
}

const examplesIn = (help) => help.split("\nExamples:\n")[1]?.match(/^ {2}[^#].*/gm) ?? [];

/** The arguments that a shell would give keeladm: those after its name, up to a redirection or the end of `<(…)`. */
function argumentsIn(line) {
  const words = line.match(/"[^"]*"|[()]|[^\s()]+/g);
  const after = words.slice(words.indexOf("keeladm") + 1);
  const end = after.findIndex((word) => [">", "|", ")"].includes(word));
  return after.slice(0, end < 0 ? undefined : end).map((word) => word.replaceAll('"', ""));
}

/** Parses a line with the real definitions, and returns the command that it would run. No action runs. */
function commandRunBy(line) {
  const program = newProgram();
  let reached;
  for (const command of withDescendants(program)) command.configureOutput({ writeErr() {} });
  const stop = new Error("stopped before the action");
  program.hook("preAction", (_, command) => {
    reached = pathOf(command);
    throw stop;
  });
  try {
    program.parse(argumentsIn(line), { from: "user" });
  } catch (error) {
    if (error !== stop) throw error;
  }
  return reached;
}

// Only a shell's completion script calls `complete`, and no help lists it.
const commands = withDescendants(newProgram()).filter((command) => command.name() !== "complete");

describe.each(commands.map((command) => [pathOf(command), examplesIn(helpOf(command))]))("%s --help", (path, lines) => {
  test("shows an example of that command, and every example parses", () => {
    expect(lines.map((line) => `${commandRunBy(line)} `)).toContainEqual(expect.stringMatching(`^${path} `));
  });
});

test.each([
  ["keeladm apply --prun", /unknown option/],
  ["keeladm kubeconfig --ttl soon", /is invalid/],
  ["keeladm recover", /required option/],
  ["keeladm drain", /missing required argument/],
  ["keeladm etcd shrink", /unknown command/],
  ["source <(keeladm completion csh)", /Allowed choices/],
])("a wrong example would fail: %s", (line, complaint) => {
  expect(() => commandRunBy(line)).toThrow(complaint);
});
