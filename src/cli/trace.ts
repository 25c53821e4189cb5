import { open } from "node:fs/promises";
import { messageOf, UsageError } from "../errors.ts";
import { spans, type Span } from "../trace.ts";
import { table } from "./output.ts";

/** Chrome's trace format, which Perfetto also reads. Each subject is a process, whose overlapping spans get rows of their own. */
export function chromeTrace(recorded: readonly Span[]): object {
  const subjects = new Map<string, { pid: number; rows: number[][] }>();
  const events = recorded
    .toSorted((a, b) => a.start - b.start || b.end - a.end)
    .map(({ subject, name, isStep, start, end }) => {
      const { pid, rows } = subjects.get(subject) ?? { pid: subjects.size + 1, rows: [] };
      subjects.set(subject, { pid, rows });
      // A row holds the ends of its open spans, and takes one more only if that lies within them.
      for (const ends of rows) while ((ends.at(-1) ?? Infinity) <= start) ends.pop();
      const fitting = rows.findIndex((ends) => end <= (ends.at(-1) ?? Infinity));
      const tid = fitting >= 0 ? fitting : rows.push([]) - 1;
      rows[tid]?.push(end);
      const ts = Math.round(start * 1000);
      return { ph: "X", cat: isStep ? "step" : "detail", name, pid, tid, ts, dur: Math.round(end * 1000) - ts };
    });
  const names = [...subjects].map(([name, { pid }]) => ({ ph: "M", name: "process_name", pid, args: { name } }));
  return { traceEvents: [...names, ...events] };
}

/** The chain of steps that the run waited for: the one that ended last, the last to end before that began, and so on. */
export function criticalPath(recorded: readonly Span[]): Span[] {
  const path: Span[] = [];
  for (const step of recorded.filter(({ isStep }) => isStep).sort((a, b) => b.end - a.end))
    if (step.end <= (path.at(-1)?.start ?? Infinity)) path.push(step);
  return path.reverse();
}

const mostLines = 6;

/** Its costliest kinds of step, in the order in which they began. */
export function formatCriticalPath(recorded: readonly Span[]): string {
  const kinds = new Map<string, { name: string; seconds: number; subjects: Set<string> }>();
  for (const { name, subject, start, end } of criticalPath(recorded)) {
    const { seconds = 0, subjects = new Set<string>() } = kinds.get(name) ?? {};
    kinds.set(name, { name, seconds: seconds + (end - start) / 1000, subjects: subjects.add(subject) });
  }
  const costliest = [...kinds.values()].sort((a, b) => b.seconds - a.seconds).slice(0, mostLines);
  const rows = [...kinds.values()]
    .filter((kind) => costliest.includes(kind))
    .map(({ name, seconds, subjects }) => [
      `${seconds.toFixed(1).padStart(7)} s`,
      name,
      subjects.size > 5 ? `${subjects.size} nodes` : [...subjects].join(", "),
    ]);
  return `Critical path:\n${table(rows)}`;
}

/** Records a run. The file is opened first, so that a bad path changes nothing, and is written even if the run fails. */
export async function tracing<T>(
  path: string | undefined,
  work: () => Promise<T>,
): Promise<{ result: T; recorded: Span[] }> {
  const file =
    path === undefined
      ? undefined
      : await open(path, "w").catch((cause: unknown) => {
          throw new UsageError(`cannot write the trace: ${messageOf(cause)}`, { cause });
        });
  const recorded: Span[] = [];
  const keep = (span: unknown): void => {
    if (file ?? (span as Span).isStep) recorded.push(span as Span);
  };
  spans.subscribe(keep);
  try {
    return { result: await work(), recorded };
  } finally {
    spans.unsubscribe(keep);
    await file?.writeFile(JSON.stringify(chromeTrace(recorded)));
    await file?.close();
  }
}
