import { Composer, CST, isScalar, Lexer, Parser, LineCounter, type ParsedNode, type YAMLError } from "yaml";
import { limits } from "./limits.ts";

export type Fail = (offset: number, message: string) => never;

export const tooDeep = `nested more than ${limits.nesting} levels deep`;

const options = {
  // Whatever a %YAML directive or a tag asks for, the file holds only what JSON could.
  schema: "core",
  resolveKnownTags: false,
  // The library's own check for repeated keys takes quadratic time.
  uniqueKeys: false,
} as const;

/** With no BOM, and one kind of line break: YAML counts a lone CR as one too, but the library does not. */
export const normalised = (text: string): string => text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");

/** The root node of the file's one YAML document. JSON is YAML too. */
export function parseSyntax(text: string, lineCounter: LineCounter, fail: Fail): ParsedNode {
  lineCounter.addNewLine(0);
  const excess = offsetOfExcess(text);
  if (excess !== undefined) {
    for (const { index } of text.slice(0, excess).matchAll(/\n/g)) lineCounter.addNewLine(index + 1);
    // Endless nesting is the better reason to give, and shows at once.
    Array.from(tokensOf(text.slice(0, 1000), new LineCounter(), fail));
    fail(excess, `the file holds more than the limit of ${limits.writtenValues} keys and values`);
  }
  let root: ParsedNode | undefined;
  for (const { contents, errors, warnings } of new Composer(options).compose(tokensOf(text, lineCounter, fail), true)) {
    const error = errors[0] ?? warnings.find((warning) => isUnknownTag(warning, text));
    if (error) fail(error.pos[0], describe(error, text));
    if (contents === null || (isScalar(contents) && contents.value === null)) continue;
    if (root) fail(contents.range[0], "a second YAML document starts here, but a file describes one cluster");
    root = contents;
  }
  return root ?? fail(0, "the file is empty");
}

/** By their first characters. A value may be empty, so what stands between values is counted too. */
const [startsValue, standsBetween] = [`${CST.SCALAR}"'*[{`, ",:?-&!%.]}"];

/** Where the file passes the limit. Splitting it into words takes a tenth of the time and memory of parsing it. */
function offsetOfExcess(text: string): number | undefined {
  if (text.length <= limits.writtenValues) return undefined;
  let [offset, values, separators, isText] = [0, 0, 0, false];
  for (const lexeme of new Lexer().lex(text)) {
    const first = lexeme[0] ?? " ";
    if (!isText && startsValue.includes(first)) values += 1;
    else if (!isText && standsBetween.includes(first)) separators += 1;
    if (values > limits.writtenValues || separators > 1.25 * limits.writtenValues) return offset;
    if (isText || ![CST.SCALAR, CST.DOCUMENT, CST.FLOW_END].includes(lexeme)) offset += lexeme.length;
    isText = !isText && lexeme === CST.SCALAR;
  }
  return undefined;
}

/** Drives the parser step by step, so that a megabyte of brackets is given up on after the first few. */
function* tokensOf(text: string, lineCounter: LineCounter, fail: Fail): Generator<CST.Token> {
  const parser = new Parser(lineCounter.addNewLine);
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === "error") return;
    }
    // The stack also holds the document and the value being read. The exact limit is checked once aliases are known.
    if (parser.stack.length > limits.nesting + 3) fail(parser.stack.at(-1)?.offset ?? 0, tooDeep);
  }
  yield* parser.end();
}

/** The library would drop the tag of `!env USER` and read "USER". yq writes `!!merge` before every `<<`. */
function isUnknownTag({ code, pos }: YAMLError, text: string): boolean {
  return code === "TAG_RESOLVE_FAILED" && text.slice(...pos) !== "!!merge";
}

function describe({ code, message, pos: [offset] }: YAMLError, text: string): string {
  if (code === "TAG_RESOLVE_FAILED") return "YAML tags are not supported; put text that starts with ! in quotes";
  if (code === "BAD_DQ_ESCAPE") return "not valid YAML: a backslash starts an escape here; use single quotes";
  if (/\[[\da-f]*:[\da-f]*:[\da-f:.]*\]:?$/i.test(textBefore(text, offset))) return quoteBrackets;
  return pastingFault(text, offset) ?? `not valid YAML: ${message.slice(0, 120)}`;
}

/** What copying from a page or a chat has left on the line of an error, if anything. */
export function pastingFault(text: string, offset: number): string | undefined {
  const [line = ""] = text.slice(text.lastIndexOf("\n", offset) + 1).split("\n", 1);
  if (line.startsWith("```")) return "not valid YAML: remove the Markdown fence around the file";
  if (/^\s*\/[/*]/.test(line)) return "not valid YAML or JSON: a comment starts with #";
  return /[^\S \t]/.test(line) ? `not valid YAML: the line ${specialSpace}` : undefined;
}

/** Pasted from a web page, text can hold characters that look like spaces and are not. */
export const specialSpace = "holds a special space character; retype its spaces";
export const quoteBrackets = 'YAML reads brackets as a list; put an IPv6 address in quotes, as "[2001:db8::1]:22"';

export function textBefore(text: string, offset: number): string {
  return text.slice(Math.max(0, offset - 200), offset);
}
