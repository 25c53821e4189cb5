export type { RotatedKey } from "../../resources/rotation/progress.ts";
export { drain, uncordon } from "./drain.ts";
export { defragmentEtcd, etcdStatus, type EtcdMemberReport, type EtcdReport } from "./etcd.ts";
export { listKubeconfigs, revokeKubeconfig, type RevokeOptions } from "./kubeconfigs.ts";
export { logs, type LogsOptions } from "./logs.ts";
export { patch, reboot, type PatchOptions, type RebootOptions } from "./reboot.ts";
export { rotate } from "./rotate.ts";
