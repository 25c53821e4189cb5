import { isAlias, isMap, isScalar, LineCounter, parseAllDocuments } from "yaml";
import type { ParsedNode, Scalar, YAMLError, YAMLMap } from "yaml";
import type { FileProblem } from "./cluster.ts";
import { ClusterFileError, quoted, type Finding } from "./file-error.ts";
import { limits } from "./limits.ts";

/** A YAML or JSON file as plain values, with the way back from a value to its position. */
export interface Document {
  readonly value: unknown;
  locate(finding: Finding): FileProblem;
}

interface Located {
  readonly value: unknown;
  readonly offset: number;
  readonly keyOffset?: number;
  readonly children?: Map<string | number, Located>;
}

/** Below these keys lies another program's format, in which YAML's own types count. */
const isVerbatim = (keys: readonly string[]): boolean =>
  /(^|\.)(kubelet\.configuration|kubeadm\.clusterConfiguration)(\.|$)/.test(keys.join("."));
/** In these maps a key with no value means the empty text. Elsewhere it means that the key was left out. */
const textMapKeys = new Set(["labels", "extraArgs"]);

export function readDocument(text: string, file: string): Document {
  const lineCounter = new LineCounter();
  const problemAt = (offset: number, message: string): FileProblem => {
    const { line, col } = lineCounter.linePos(offset);
    return { file, line: Math.max(line, 1), column: Math.max(col, 1), message };
  };
  const fail = (offset: number, message: string): never => {
    throw new ClusterFileError([problemAt(offset, message)]);
  };

  // The library's own check for repeated keys takes quadratic time.
  const documents = parseAllDocuments(text, { lineCounter, prettyErrors: false, uniqueKeys: false });
  const syntaxError = documents.flatMap((document) => document.errors)[0];
  if (syntaxError) fail(syntaxError.pos[0], describeSyntaxError(syntaxError));
  const [first, second] = documents.map(({ contents }) => contents).filter((node) => node !== null && !isNull(node));
  if (!first) return fail(0, "the file is empty; `keeladm init` writes one to start from");
  if (second) fail(second.range[0], "a second YAML document starts here, but a file describes one cluster");

  const root = new Expander(fail).expand(first, []);
  return { value: root.value, locate: (finding) => problemAt(offsetOf(root, finding), finding.message) };
}

function describeSyntaxError(error: YAMLError): string {
  if (error.code === "RESOURCE_EXHAUSTION") return `nested more than ${limits.nesting} levels deep`;
  return `not valid YAML: ${error.message}`;
}

function isNull(node: ParsedNode | null): boolean {
  return node === null || (isScalar(node) && node.value === null);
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
  readonly #fail: (offset: number, message: string) => never;
  readonly #anchors = new Map<string, ParsedNode>();
  readonly #targets = new Map<ParsedNode, ParsedNode>();
  #values = 0;

  constructor(fail: (offset: number, message: string) => never) {
    this.#fail = fail;
  }

  expand(node: ParsedNode, keys: readonly string[], aliased = false): Located {
    const offset = node.range[0];
    if (keys.length > limits.nesting) this.#fail(offset, `nested more than ${limits.nesting} levels deep`);
    if (++this.#values > limits.values) {
      this.#fail(offset, `the file holds more than ${limits.values} values once its aliases are expanded`);
    }
    if (isAlias(node)) {
      // An anchor's name may be used again later, so an alias keeps the target that it had where it was written.
      const target = this.#targets.get(node) ?? this.#anchors.get(node.source);
      if (!target) this.#fail(offset, `no anchor named ${quoted(node.source)} comes before this alias`);
      this.#targets.set(node, target);
      return { ...this.expand(target, keys, true), offset };
    }
    if (node.anchor && !aliased) this.#anchors.set(node.anchor, node);
    if (isScalar(node)) return { value: isVerbatim(keys) ? node.value : asWritten(node), offset };
    if (isMap(node)) return this.#expandMap(node, keys, aliased);
    const items = node.items.map((item) => this.expand(item, [...keys, ""], aliased));
    return { value: items.map(({ value }) => value), offset, children: new Map(items.entries()) };
  }

  #expandMap(map: YAMLMap.Parsed, keys: readonly string[], aliased: boolean): Located {
    const children = new Map<string | number, Located>();
    const seen = new Set<string>();
    for (const pair of map.items) {
      const keyOffset = pair.key.range[0];
      if (!isScalar(pair.key)) this.#fail(keyOffset, "a key must be plain text");
      const key = String(asWritten(pair.key));
      if (seen.has(key)) this.#fail(keyOffset, `the key ${quoted(key)} appears twice`);
      seen.add(key);
      const child = pair.value ? this.expand(pair.value, [...keys, key], aliased) : { value: null, offset: keyOffset };
      if (key === "<<") this.#merge(child, children);
      else if (child.value !== null || isVerbatim(keys)) children.set(key, { ...child, keyOffset });
      else if (textMapKeys.has(keys.at(-1) ?? "")) children.set(key, { value: "", offset: keyOffset, keyOffset });
    }
    const value = Object.fromEntries([...children].map(([key, child]) => [key, child.value]));
    return { value, offset: map.range[0], children };
  }

  #merge(merged: Located, into: Map<string | number, Located>): void {
    for (const source of Array.isArray(merged.value) ? (merged.children?.values() ?? []) : [merged]) {
      if (!source.children || Array.isArray(source.value)) this.#fail(source.offset, "only a mapping can be merged");
      for (const [key, child] of source.children) if (!into.has(key)) into.set(key, child);
    }
  }
}

/** YAML reads `1.30` as 1.3 and `007` as 7. Where its type would change what was typed, the text is kept. */
function asWritten({ value, source }: Scalar.Parsed): unknown {
  if (value === null || typeof value === "string") return value;
  return JSON.stringify(value) === source ? value : source;
}
