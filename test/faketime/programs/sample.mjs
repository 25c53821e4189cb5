import { setTimeout } from "node:timers/promises";

const start = performance.now();
await setTimeout(500);
Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
console.log(`${Math.floor(Date.now() / 1000)} ${Math.round(performance.now() - start)}`);
