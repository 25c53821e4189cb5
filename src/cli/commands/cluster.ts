// The commands that work on a cluster share most of their code. Each module that is loaded on its own splits the bundle
// further, and Node takes longer over many small files than over the code that a command does not need.
export * as backups from "./backups.ts";
export * as bundle from "./bundle.ts";
export * as converge from "./converge.ts";
export * as dayTwo from "./day-two.ts";
export * as exec from "./exec.ts";
export * as expose from "./expose.ts";
export * as image from "./image.ts";
export * as joinInfo from "./join-info.ts";
export * as kubeconfig from "./kubeconfig.ts";
export * as local from "./local.ts";
export * as machine from "./machine.ts";
export * as render from "./render.ts";
export * as status from "./status.ts";
export * as upkeep from "./upkeep.ts";
export * as userData from "./user-data.ts";
