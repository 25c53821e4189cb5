import { isAlias, isMap, isScalar, LineCounter, parseAllDocuments, type ParsedNode, type YAMLMap } from "yaml";
import { UsageError } from "../../errors.ts";
import { readUserFile } from "../../spec/checked-file.ts";
import type { HelmChart } from "../../spec/cluster.ts";
import { limits } from "../../spec/limits.ts";
import { isTree, stacked } from "../../spec/reading/tree.ts";
import { resolvePath } from "../../spec/references.ts";
import { normalised, pastingFault, specialSpace, type Fail } from "../../spec/syntax.ts";
import { describeYamlError, likeKubectl } from "./yaml-dialect.ts";

type Values = HelmChart["values"];

/** As Helm merges the files of `--values`. A null stays, since it is what takes a key out of the chart's own values. */
export async function readValuesFiles(paths: HelmChart["valuesFiles"], directory: string): Promise<Values> {
  let values: Values = {};
  for (const path of (paths ?? []).map((each) => resolvePath(each, directory)))
    for (const document of parseValues(await readUserFile(path), path)) values = stacked(values, document);
  return values;
}

/** Each document of a file. No error quotes the text, which may hold a password. */
function* parseValues(text: string, file: string): Generator<Values> {
  const [lineCounter, source] = [new LineCounter(), normalised(text)];
  const fail: Fail = (offset, why) => {
    const { line, col } = lineCounter.linePos(offset);
    throw new UsageError(`${file}:${line}:${col}: ${why}`);
  };
  const options = { version: "1.1", customTags: likeKubectl, uniqueKeys: false, prettyErrors: false } as const;
  const reader = new ValuesReader(fail);
  for (const { errors, contents } of parseAllDocuments(source, { ...options, lineCounter })) {
    if (errors[0]) fail(errors[0].pos[0], describeYamlError(errors[0], source));
    const [values, start] = [reader.read(contents), contents?.range[0] ?? 0];
    if (isTree(values)) yield values;
    else if (values !== null) fail(start, pastingFault(source, start) ?? "a values file holds keys and their values");
  }
}

/** The library's own `toJS` gives no position for what it refuses, and lets a key win over a `<<` that follows it. */
class ValuesReader {
  readonly #fail: Fail;
  readonly #anchors = new Map<string, { readonly value: unknown; readonly size: number }>();
  /** In characters, with aliases expanded. */
  #size = 0;

  constructor(fail: Fail) {
    this.#fail = fail;
  }

  read(node: ParsedNode | null): unknown {
    if (!node) return null;
    const [offset, before] = [node.range[0], this.#size];
    if (isAlias(node)) {
      const { value, size } = this.#anchors.get(node.source) ?? this.#fail(offset, noAnchor);
      this.#size += size;
      if (this.#size > limits.characters) this.#fail(offset, tooMuch);
      return value;
    }
    this.#size += 1 + (isScalar(node) ? node.source.length : 0);
    let value: unknown;
    if (isScalar(node)) value = this.#readScalar(node.value, offset);
    else value = isMap(node) ? this.#readMap(node) : node.items.map((item) => this.read(item));
    if (node.anchor) this.#anchors.set(node.anchor, { value, size: this.#size - before });
    return value;
  }

  #readScalar(value: unknown, offset: number): unknown {
    if (typeof value === "number" && !Number.isFinite(value))
      this.#fail(offset, "Helm takes no such number; put it in quotes");
    if (typeof value === "symbol") return value.description;
    return Buffer.isBuffer(value) ? value.toString() : value;
  }

  #readMap({ items }: YAMLMap.Parsed): Values {
    const entries = items.flatMap((pair): [string, unknown][] => {
      const [key, value, offset] = [this.read(pair.key), this.read(pair.value), pair.key.range[0]];
      if (typeof key !== "string" && typeof key !== "number" && typeof key !== "boolean")
        this.#fail(offset, "a key must be plain text; is this a template, not yet filled in?");
      // Helm would take the space for a part of the key, and the chart would never see the value.
      if (/^[^\S \t]/.test(String(key))) this.#fail(offset, `the line ${specialSpace}`);
      if (!isScalar(pair.key) || typeof pair.key.value !== "symbol") return [[String(key), value]];
      return [value]
        .flat()
        .reverse()
        .flatMap((each) => (isTree(each) ? Object.entries(each) : this.#fail(offset, "only a mapping can be merged")));
    });
    return Object.fromEntries(entries);
  }
}

const noAnchor = "no anchor of this name comes before this alias; put text that starts with * in quotes";
const tooMuch = `the file holds over ${limits.characters} characters once its aliases are expanded`;
