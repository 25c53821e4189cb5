import type { createLogUpdate } from "log-update";
import type { Action } from "../engine/action.ts";
import type { ProgressEvent } from "../engine/events.ts";
import { isLive, printable, styled, warningLine } from "./output.ts";

type LiveLines = ReturnType<typeof createLogUpdate>;

interface Line {
  readonly kind: string;
  readonly since: number;
  readonly until?: number;
  readonly failed?: boolean;
  readonly detail?: string;
}

const spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const frameMs = 100;

const subjectOf = (action: Action): string => action.node ?? "cluster";
const seconds = ({ since, until = performance.now() }: Line): string => `${((until - since) / 1000).toFixed(1)} s`;

/** On a terminal, a live line for each host. Anywhere else, a plain line for each event. */
export class Progress {
  readonly #verbose: boolean;
  readonly #live: LiveLines | undefined;
  readonly #lines = new Map<string, Line>();
  readonly #running = new Map<Action, Line>();
  #timer: NodeJS.Timeout | undefined;

  private constructor(verbose: boolean, live?: LiveLines) {
    this.#verbose = verbose;
    this.#live = live;
  }

  static async open(verbose: boolean): Promise<Progress> {
    if (verbose || !isLive()) return new Progress(verbose);
    // Loading its tables of character widths takes longer than checking a cluster file does.
    const { createLogUpdate: create } = await import("log-update");
    // Hiding the cursor would install signal handlers that end the process before its connections are closed.
    return new Progress(verbose, create(process.stderr, { showCursor: true }));
  }

  show(event: ProgressEvent): void {
    if ("action" in event) return this.#step(event.action, event.type);
    if (event.type !== "output")
      return this.#write(event.type === "warning" ? warningLine(event.text) : printable(event.text));
    const line = this.#lines.get(event.node);
    if (line) this.#lines.set(event.node, { ...line, detail: event.text });
    if (this.#verbose) this.#write(printable(`${event.node}: ${event.text}`));
  }

  /** Leaves the lines as they stand, so that a question or a result can follow. */
  pause(): void {
    if (this.#timer === undefined) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#draw();
    this.#live?.done();
    this.#lines.clear();
  }

  #step(action: Action, type: "action-started" | "action-finished" | "action-failed"): void {
    const started = this.#running.get(action) ?? { kind: action.kind, since: performance.now() };
    const line =
      type === "action-started" ? started : { ...started, until: performance.now(), failed: type === "action-failed" };
    if (type === "action-started") this.#running.set(action, line);
    else this.#running.delete(action);
    if (!this.#live) {
      const outcome =
        line.until === undefined
          ? `(${action.reason})`
          : `${line.failed ? "failed after" : "done in"} ${seconds(line)}`;
      return this.#write(printable(`${subjectOf(action)}: ${action.kind} ${outcome}`));
    }
    this.#lines.set(subjectOf(action), line);
    this.#timer ??= setInterval(() => this.#draw(), frameMs);
  }

  #write(text: string): void {
    if (this.#live && this.#timer) this.#live.persist(text);
    else process.stderr.write(`${text}\n`);
  }

  #draw(): void {
    const room = Math.max(1, (process.stderr.rows || 24) - 2);
    const all = [...this.#lines];
    // Where not all hosts fit, those at work come first.
    const shown =
      all.length <= room
        ? all
        : all.toSorted(([, a], [, b]) => Number(a.until !== undefined) - Number(b.until !== undefined)).slice(0, room);
    const width = Math.max(...shown.map(([subject]) => subject.length));
    const frame = spinner[Math.floor(performance.now() / frameMs) % spinner.length] ?? "";
    const rows = shown.map(([subject, line]) => {
      const mark =
        line.until === undefined ? styled("cyan", frame) : line.failed ? styled("red", "✗") : styled("green", "✓");
      const text = printable(`${subject.padEnd(width)}  ${line.kind.padEnd(20)} ${seconds(line).padStart(7)}`);
      const spare = Math.max(0, (process.stderr.columns || 80) - text.length - 5);
      const detail =
        line.until === undefined
          ? printable(line.detail ?? "")
              .replaceAll("\t", " ")
              .slice(0, spare)
          : "";
      return `${mark} ${text}${detail && `  ${styled("dim", detail)}`}`;
    });
    this.#live?.(
      [...rows, ...(shown.length < all.length ? [`  and ${all.length - shown.length} more`] : [])].join("\n"),
    );
  }
}
