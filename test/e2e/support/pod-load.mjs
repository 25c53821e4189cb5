import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

// kubectl signs in as any program built on client-go does: it reads the CA once, and its token again each minute.
const proxy = spawn("kubectl", ["proxy", "--port=8001"], { stdio: "inherit" });
proxy.on("exit", () => process.exit(1));
const path = "http://127.0.0.1:8001/api/v1/namespaces/load/configmaps";

// Two writes and two reads a second, for an hour at most.
for (let turn = 0; turn < 14_400; turn++, await sleep(250)) {
  const name = `write-${Date.now()}`;
  const write = turn % 2 === 0 && { method: "POST", body: JSON.stringify({ metadata: { name } }) };
  const options = { ...write, headers: { "content-type": "application/json" }, signal: AbortSignal.timeout(10_000) };
  const outcome = await fetch(write ? path : `${path}?limit=1`, options)
    .then(async (response) => {
      const body = await response.text();
      return response.ok ? { written: write ? name : undefined } : { failure: `${response.status} ${body}` };
    })
    .catch((error) => ({ failure: error.message }));
  appendFileSync("/load/outcomes", `${JSON.stringify({ at: Date.now(), ...outcome })}\n`);
}
