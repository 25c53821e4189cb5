// Stands for a run of tests: it boots a host, leaves a process of its own behind, says where they are, and waits.
import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { keeladmHome } from "../../../src/home.ts";
import { readState } from "../../../src/providers/local/state.ts";
import { Lab } from "./lab.ts";

await new Lab("held").boot("host");
const { id } = await readState(`${keeladmHome()}/clusters/held`);
const { pid } = spawn("sleep", ["600"], { detached: true, stdio: "ignore" });
console.log(JSON.stringify({ home: keeladmHome(), id, pid }));
await sleep(600_000);
