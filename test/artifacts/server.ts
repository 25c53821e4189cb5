import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { temporaryFolder } from "../temporary-folder.ts";

export function newDownloader() {
  const machine = thisMachine({ env: { no_proxy: "*" } });
  return { machine, home: temporaryFolder(), report: () => {}, signal: new AbortController().signal };
}

/** `asked` fills with the requests. */
export async function serve(answer) {
  const asked = [];
  const server = createServer((request, response) => answer(request, response, asked.push(request)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${server.address().port}`, asked };
}
