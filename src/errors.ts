/** The exit statuses of the command line, which errors carry so that a program can tell their kinds apart too. */
export const exitStatus = { failed: 1, usage: 2, workFound: 3, refused: 4, interrupted: 130 } as const;

export interface ErrorDetails {
  /** What the user can do next. */
  readonly hint?: string | undefined;
  readonly cause?: unknown;
}

/** A failure that keeladm can explain. Anything else that it throws is a bug. */
export class KeeladmError extends Error {
  override readonly name: string = "KeeladmError";
  readonly exitStatus: number = exitStatus.failed;
  readonly hint: string | undefined;

  constructor(message: string, details: ErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.hint = details.hint;
  }
}

/** The request itself is wrong: a flag, an argument or a file. */
export class UsageError extends KeeladmError {
  override readonly name: string = "UsageError";
  override readonly exitStatus: number = exitStatus.usage;
}

/** The request is unsafe, was not confirmed, or another operator is at work. */
export class RefusedError extends KeeladmError {
  override readonly name: string = "RefusedError";
  override readonly exitStatus: number = exitStatus.refused;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** For a `catch`: says what a failure concerns, and keeps its hint. A bug passes as it is. */
export const failingAs =
  (subject: string) =>
  (cause: unknown): never => {
    if (!(cause instanceof KeeladmError)) throw cause;
    throw new KeeladmError(`${subject}: ${cause.message}`, { cause, hint: cause.hint });
  };

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof Error && "code" in error && error.code === code;
}

/** Settles to `undefined` where a file is missing, and lets every other failure through. */
export async function unlessMissing<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (hasCode(error, "ENOENT")) return undefined;
    throw error;
  }
}
