import { Transform } from "node:stream";

const marker = "keeladm-output-follows";
const markerLine = Buffer.from(`${marker}\n`);

/** Put before a remote command line, so that `skipGreeting` can tell where the command's own output starts. */
export const endOfGreeting = `echo ${marker}`;

/** Drops what a login shell's start-up files print. */
export function skipGreeting(): Transform {
  let held: Buffer | undefined = Buffer.alloc(0);
  return new Transform({
    transform(chunk: Buffer, _, done) {
      if (held === undefined) return done(null, chunk);
      const seen = Buffer.concat([held, chunk]);
      const at = seen.indexOf(markerLine);
      held = at < 0 ? seen.subarray(-markerLine.length) : undefined;
      const rest = seen.subarray(at + markerLine.length);
      return done(null, at < 0 || rest.length === 0 ? undefined : rest);
    },
  });
}
