import { isUtf8 } from "node:buffer";
import type { ZodSafeParseResult, ZodType } from "zod";
import type { FileProblem } from "./cluster.ts";
import { readDocument } from "./reading/document.ts";
import { explainIssues } from "./reading/explain-issues.ts";
import { ClusterFileError, type Finding, type Path } from "./file-error.ts";
import { limits } from "./limits.ts";
import { displayName, readAtMost } from "./read-input.ts";
import { normalised } from "./syntax.ts";

export interface CheckedFile<T> {
  readonly value: T;
  readonly locate: (finding: Finding) => FileProblem;
  /** Whether the file gives a value there, as against a default. */
  readonly has: (path: Path) => boolean;
}

/** Checks YAML or JSON that a user wrote, and throws a `ClusterFileError` with the position of all that is wrong in it. */
export function checkFile<T>(schema: ZodType<T>, text: string, file: string): CheckedFile<T> {
  if (Buffer.byteLength(text) > limits.fileBytes) throw tooLarge(file);
  const document = readDocument(normalised(text), file);
  const locate = (finding: Finding): FileProblem => document.locate(finding);
  const parsed = checkShape(schema, document.value, file);
  if (!parsed.success) throw new ClusterFileError(explainIssues(parsed.error.issues).map(locate));
  return { value: parsed.data, locate, has: (path) => document.has(path) };
}

function checkShape<T>(schema: ZodType<T>, value: unknown, file: string): ZodSafeParseResult<T> {
  try {
    return schema.safeParse(value, { reportInput: true, jitless: true });
  } catch (error) {
    // Zod passes its issues as arguments, and over 100,000 of them do not fit on the stack.
    throw error instanceof RangeError ? wholeFile(file, "the file has too many errors to list") : error;
  }
}

/** `hint` is for a file that does not exist. */
export async function readUserFile(path: string, hint?: string): Promise<string> {
  const bytes = await readAtMost(path, limits.fileBytes, hint);
  if (!bytes) throw tooLarge(displayName(path));
  if (!isUtf8(bytes)) throw wholeFile(displayName(path), "not UTF-8 text; save it as UTF-8");
  return bytes.toString();
}

const wholeFile = (file: string, message: string): Error =>
  new ClusterFileError([{ file, line: 1, column: 1, message }]);
const tooLarge = (file: string): Error => wholeFile(file, "the file is larger than the limit of 1 MiB");
