import { isAlias, isMap, isScalar, isSeq, LineCounter, type ParsedNode, type Scalar, type YAMLMap } from "yaml";
import type { FileProblem } from "../cluster.ts";
import { ClusterFileError, quoted, secretRule, type Finding, type Path } from "../file-error.ts";
import { limits } from "../limits.ts";
import { parseSyntax, quoteBrackets, textBefore, tooDeep, type Fail } from "../syntax.ts";

/** A YAML or JSON file as plain values, with the way back from a value to its position. */
export interface Document {
  readonly value: unknown;
  locate(finding: Finding): FileProblem;
  /** Whether the file gives a value there. */
  has(path: Path): boolean;
}

interface Located {
  readonly value: unknown;
  readonly offset: number;
  readonly keyOffset?: number;
  readonly children?: Map<string | number, Located>;
}

/** Where in the file a value is being read. */
interface Place {
  readonly key: string;
  readonly depth: number;
  /** Inside another program's format, in which YAML's own types count. */
  readonly verbatim: boolean;
  readonly aliased: boolean;
}

const chartKeys = new Set(["helm", "cni", "metrics", "local", "loadBalancer", "cloudController", "cinder"]);

function below(parent: Place, key: string): Place {
  const opensVerbatim =
    ((parent.key === "kubelet" || parent.key === "runtime") && key === "configuration") ||
    (chartKeys.has(parent.key) && key === "values") ||
    (parent.key === "provider" && key === "settings") ||
    (parent.key === "kubeadm" && key.endsWith("Configuration"));
  return { key, depth: parent.depth + 1, verbatim: parent.verbatim || opensVerbatim, aliased: parent.aliased };
}

/** The start of a password that was typed into the file. */
const literalPassword = /(?:password|accessKey|secretKey)["']?: *([^{ \n].*)?$/i;

export function readDocument(text: string, file: string): Document {
  const lineCounter = new LineCounter();
  const problemAt = (offset: number, message: string): FileProblem => {
    const { line, col } = lineCounter.linePos(offset);
    return { file, line: Math.max(line, 1), column: Math.max(col, 1), message };
  };
  const fail: Fail = (offset, message) => {
    // A password that starts with * or | is broken YAML, and the message about that would quote it.
    const inPassword = literalPassword.test(textBefore(text, offset));
    throw new ClusterFileError([problemAt(offset, inPassword ? `a password ${secretRule}` : message)]);
  };

  const top: Place = { key: "", depth: 0, verbatim: false, aliased: false };
  const root = new Expander(fail).expand(parseSyntax(text, lineCounter, fail), top);
  return {
    value: root.value,
    locate: (finding) => problemAt(offsetOf(root, finding), finding.message),
    has: (path) =>
      path.reduce<Located | undefined>((inner, step) => inner?.children?.get(step), root)?.value !== undefined,
  };
}

/** A missing key is reported at the key of the nearest mapping that exists. */
function offsetOf(root: Located, { path, atKey }: Finding): number {
  let current = root;
  for (const step of path) {
    const child = current.children?.get(step);
    if (!child) return current.keyOffset ?? current.offset;
    current = child;
  }
  return atKey ? (current.keyOffset ?? current.offset) : current.offset;
}

/**
 * Stands in for the library's `toJS`, which keeps no positions, and whose guard against alias bombs counts the uses of
 * an anchor: it would refuse 200 hosts that share one `ssh` block.
 */
class Expander {
  readonly #fail: Fail;
  readonly #anchors = new Map<string, ParsedNode>();
  readonly #targets = new Map<ParsedNode, ParsedNode>();
  #values = 0;
  #characters = 0;

  constructor(fail: Fail) {
    this.#fail = fail;
  }

  expand(node: ParsedNode, place: Place): Located {
    const offset = node.range[0];
    if (place.depth > limits.nesting) this.#fail(offset, tooDeep);
    this.#count(node);
    if (isAlias(node)) {
      // An anchor's name may be used again later, so an alias keeps the target that it had where it was written.
      const target = this.#targets.get(node) ?? this.#anchors.get(node.source);
      if (!target) this.#fail(offset, `no anchor named ${quoted(node.source)} comes before this alias; ${quoteStar}`);
      this.#targets.set(node, target);
      return { ...this.expand(target, { ...place, aliased: true }), offset };
    }
    if (node.anchor && !place.aliased) this.#anchors.set(node.anchor, node);
    if (isScalar(node)) return { value: place.verbatim ? asTyped(node) : asWritten(node), offset };
    if (isMap(node)) return this.#expandMap(node, place);
    const items = node.items.map((item) => this.expand(item, below(place, "")));
    return { value: items.map(({ value }) => value), offset, children: new Map(items.entries()) };
  }

  #count(node: ParsedNode): void {
    this.#values += 1;
    if (isScalar(node)) this.#characters += node.source.length;
    if (this.#values > limits.values || this.#characters > limits.characters) {
      this.#fail(node.range[0], `the file holds too much once its aliases are expanded; ${expandedLimits}`);
    }
  }

  #expandMap(map: YAMLMap.Parsed, place: Place): Located {
    const children = new Map<string | number, Located>();
    const seen = new Set<string>();
    for (const pair of map.items) {
      const keyOffset = pair.key.range[0];
      const key = this.#readKey(pair.key);
      if (seen.has(key)) this.#fail(keyOffset, `the key ${quoted(key)} appears twice`);
      seen.add(key);
      // What is merged is read as if it stood in this mapping.
      const childPlace = key === "<<" ? { ...place, depth: place.depth + 1 } : below(place, key);
      const child = pair.value ? this.expand(pair.value, childPlace) : { value: null, offset: keyOffset };
      if (key === "<<") this.#merge(child, children);
      else if (child.value === null) children.set(key, { value: emptyValueIn(place), offset: keyOffset, keyOffset });
      else children.set(key, { ...child, keyOffset });
    }
    const value = Object.fromEntries([...children].map(([key, child]) => [key, child.value]));
    return { value, offset: map.range[0], children };
  }

  #readKey(node: ParsedNode): string {
    if (isSeq(node)) this.#fail(node.range[0], quoteBrackets);
    if (!isScalar(node)) this.#fail(node.range[0], "a key must be plain text; is this a template, not yet filled in?");
    this.#count(node);
    return node.source;
  }

  #merge(merged: Located, into: Map<string | number, Located>): void {
    for (const source of Array.isArray(merged.value) ? (merged.children?.values() ?? []) : [merged]) {
      if (!source.children || Array.isArray(source.value)) this.#fail(source.offset, "only a mapping can be merged");
      for (const [key, child] of source.children) if (!into.has(key)) into.set(key, child);
    }
  }
}

const quoteStar = "put text that starts with * in quotes";
const expandedLimits = `the limits are ${limits.values} keys and values, and ${limits.characters} characters`;

/** A key with no value mostly counts as left out. It stays in its mapping, so that an unknown one is still noticed. */
function emptyValueIn({ key, verbatim }: Place): unknown {
  if (verbatim) return null;
  return key === "labels" ? "" : undefined;
}

/** YAML reads `1.30` as 1.3 and `007` as 7. Where its type would change what was typed, the text is kept. */
function asWritten({ value, source }: Scalar.Parsed): unknown {
  if (value === null || typeof value === "string") return value;
  return JSON.stringify(value) === source ? value : source;
}

/** A number that JSON would round or lose is kept as text. */
function asTyped({ value, source }: Scalar.Parsed): unknown {
  return typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER) ? source : value;
}
