// Compiles src/faketime/native/ into what fake time puts in pods. Without a compiler for x86-64 Linux the package is built without it.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";

const compiler = process.env.CC || "cc";
const probe = `#include <elf.h>
#include <linux/seccomp.h>
#if !defined(__x86_64__) || !defined(__linux__)
#error
#endif`;

// The results travel inside each pod's spec, so they are made small. They link no C library.
const common = `-std=gnu11 -D_GNU_SOURCE -U_FORTIFY_SOURCE -Wall -Wextra -Os -s -ffreestanding -nostdlib -fvisibility=hidden
  -fno-strict-aliasing -fno-delete-null-pointer-checks -fno-stack-protector -fcf-protection=none
  -Wl,--build-id=none,-z,noseparate-code,-z,noexecstack`;
const noUnwinding = "-fno-asynchronous-unwind-tables";

export function buildNative(folder) {
  if (spawnSync(compiler, ["-E", "-"], { input: probe }).status !== 0) {
    console.error("There is no C compiler for x86-64 Linux, so this build cannot install or serve fake time.");
    return;
  }
  mkdirSync(folder, { recursive: true });
  const compile = (output, prefix, flags, ...more) => {
    const sources = readdirSync("src/faketime/native").filter((name) => name.startsWith(prefix) && name.endsWith(".c"));
    const args = [
      ...`${common} ${flags}`.split(/\s+/),
      ...more,
      ...sources.map((name) => resolve("src/faketime/native", name)),
    ];
    execFileSync(compiler, [...args, "-o", output], { cwd: folder, stdio: "inherit" });
  };
  // A thread that is cancelled in a wait unwinds through the library, so that keeps its tables.
  compile("preload.so", "preload", "-shared -fPIC -Wl,-Bsymbolic,-z,now,-z,norelro");
  const bareBytes = `${noUnwinding} -fPIE -static -mgeneral-regs-only -Wl,--oformat=binary`;
  compile("stub.bin", "stub", bareBytes, "-T", resolve("src/faketime/native/stub.ld"));
  compile("shift", "shift", `${noUnwinding} -static -fno-pie -no-pie`);
  rmSync(join(folder, "stub.bin"));
}
