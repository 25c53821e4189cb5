import { setFlagsFromString } from "node:v8";

/** Under load V8 grows its space for new objects to 48 MiB, though a review's objects are dead within a millisecond. */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
}
