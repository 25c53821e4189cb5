import { once } from "node:events";
import { createWriteStream, type WriteStream } from "node:fs";

/** Waits for the file to exist. Or after an early failure of what is piped to it, it could appear once its caller has cleared up. */
export async function openToWrite(...args: Parameters<typeof createWriteStream>): Promise<WriteStream> {
  const file = createWriteStream(...args);
  await once(file, "open");
  return file;
}
