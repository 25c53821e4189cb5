import { createReadStream } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Readable } from "node:stream";
import type { ZodSafeParseResult } from "zod";
import { hasCode, messageOf, UsageError } from "../errors.ts";
import { findErrors, findWarnings } from "./check.ts";
import type { Cluster } from "./cluster.ts";
import { readDocument } from "./document.ts";
import { explainIssues } from "./explain-issues.ts";
import { ClusterFileError, type Finding } from "./file-error.ts";
import { limits } from "./limits.ts";
import { resolvePools } from "./resolve.ts";
import { fileSchema, type ClusterFile } from "./schema.ts";

export interface ParseOptions {
  /** The name that errors give the text. */
  readonly file?: string;
  /** Where relative paths start. By default, the folder of `file`. */
  readonly directory?: string;
}

/** Checks a cluster file's text, YAML or JSON, and throws a `ClusterFileError` with all that is wrong in it. */
export function parseCluster(text: string, options: ParseOptions = {}): Cluster {
  const { file = "cluster.yaml", directory = dirname(file) } = options;
  if (Buffer.byteLength(text) > limits.fileBytes) throw tooLarge(file);
  // YAML counts a lone CR as a line break too, but the library does not.
  const document = readDocument(text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n"), file);
  const invalid = (findings: Finding[]): Error => new ClusterFileError(findings.map((found) => document.locate(found)));

  const parsed = checkShape(document.value, file);
  if (!parsed.success) throw invalid(explainIssues(parsed.error.issues));
  const errors = findErrors(parsed.data);
  if (errors.length > 0) throw invalid(errors);

  return {
    name: parsed.data.metadata.name,
    directory: resolve(directory),
    ...parsed.data.spec,
    pools: resolvePools(parsed.data),
    warnings: findWarnings(parsed.data).map((found) => document.locate(found)),
  };
}

function checkShape(value: unknown, file: string): ZodSafeParseResult<ClusterFile> {
  try {
    return fileSchema.safeParse(value, { reportInput: true, jitless: true });
  } catch (error) {
    // Zod passes its issues as arguments, and over 100,000 of them do not fit on the stack.
    throw error instanceof RangeError ? wholeFile(file, "the file has too many errors to list") : error;
  }
}

/** Reads and checks a cluster file. `-` is standard input. */
export async function loadCluster(path: string): Promise<Cluster> {
  const file = path === "-" ? "<stdin>" : path;
  return parseCluster(await readText(path === "-" ? process.stdin : createReadStream(path), file), { file });
}

async function readText(stream: Readable, file: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      if ((size += chunk.length) > limits.fileBytes) break;
    }
    if (size <= limits.fileBytes) return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks));
  } catch (cause) {
    if (hasCode(cause, "ERR_ENCODING_INVALID_ENCODED_DATA")) throw wholeFile(file, "not UTF-8 text; save it as UTF-8");
    if (!hasCode(cause, "ENOENT")) throw new UsageError(`cannot read ${file}: ${messageOf(cause)}`, { cause });
    throw new UsageError(`${file} does not exist`, { hint: "Name a file with -f, or write one with `keeladm init`." });
  }
  throw tooLarge(file);
}

const wholeFile = (file: string, message: string): Error =>
  new ClusterFileError([{ file, line: 1, column: 1, message }]);
const tooLarge = (file: string): Error => wholeFile(file, "the file is larger than the limit of 1 MiB");
