// The agent's side of the files through which it talks with the CNI plugin.
import { watch } from "node:fs";
import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../errors.ts";
import { parseSandbox, type Sandbox } from "../../policy/sandbox.ts";

export interface KnownSandbox extends Sandbox {
  readonly id: string;
  readonly isWaiting: boolean;
}

export class Sandboxes {
  readonly #folder: string;
  #known = new Map<string, Sandbox>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  async watch(onChange: () => void, signal: AbortSignal): Promise<void> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    watch(this.#folder, { signal }, (_, name) => name?.endsWith(".request") && onChange());
  }

  async read(): Promise<KnownSandbox[]> {
    const names = new Set(await readdir(this.#folder));
    const known = new Map<string, Sandbox>();
    for (const name of names) {
      const id = name.replace(/\.\w+$/, "");
      // The runtime gave up on it just as it was answered.
      if (name.endsWith(".result") && !names.has(`${id}.request`)) await rm(join(this.#folder, name), { force: true });
      if (!name.endsWith(".request")) continue;
      const sandbox =
        this.#known.get(id) ?? (await unlessMissing(readFile(join(this.#folder, name), "utf8").then(parseSandbox)));
      if (sandbox) known.set(id, sandbox);
    }
    this.#known = known;
    return [...known].map(([id, sandbox]) => ({ ...sandbox, id, isWaiting: !names.has(`${id}.result`) }));
  }

  /** Lets its pod start. */
  async admit({ id, result }: KnownSandbox): Promise<void> {
    const draft = join(this.#folder, "answer");
    await writeFile(draft, result);
    await rename(draft, join(this.#folder, `${id}.result`));
  }
}
