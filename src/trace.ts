import { AsyncLocalStorage } from "node:async_hooks";
import { channel, type Channel } from "node:diagnostics_channel";

export interface Span {
  /** A node, a host that has no name yet, or `cluster`. */
  readonly subject: string;
  readonly name: string;
  /** An action, or a look at the cluster. All else is part of one. */
  readonly isStep: boolean;
  /** By `performance.now`. */
  readonly start: number;
  readonly end: number;
}

/** Each span is published as it ends. With no subscriber, nothing is recorded. */
export const spans: Channel = channel("keeladm:span");
const currentSubject = new AsyncLocalStorage<string | undefined>();

async function record<T>(span: Omit<Span, "start" | "end">, work: () => Promise<T>): Promise<T> {
  const start = performance.now();
  try {
    return await work();
  } finally {
    spans.publish({ ...span, start, end: performance.now() } satisfies Span);
  }
}

export function tracedStep<T>(node: string | undefined, name: string, work: () => Promise<T>): Promise<T> {
  if (!spans.hasSubscribers) return work();
  return currentSubject.run(node, () => record({ subject: node ?? "cluster", name, isStep: true }, work));
}

/** It counts towards the node whose step it is part of, and else towards `host`. `name` must hold no secret. */
export function traced<T>(name: () => string, work: () => Promise<T>, host: string = "cluster"): Promise<T> {
  if (!spans.hasSubscribers) return work();
  return record({ subject: currentSubject.getStore() ?? host, name: name(), isStep: false }, work);
}

/** For what a command prints, which arrives outside the step that started it. */
export function tracedMoments(): (name: string) => void {
  const subject = currentSubject.getStore() ?? "cluster";
  return (name) => {
    const now = performance.now();
    spans.publish({ subject, name, isStep: false, start: now, end: now } satisfies Span);
  };
}
