export { KeeladmError, RefusedError, UsageError } from "./errors.ts";
export type { Cluster, Endpoint, FileProblem, Pool, Role, SshSettings } from "./spec/cluster.ts";
export { ClusterFileError } from "./spec/file-error.ts";
export { loadCluster, parseCluster, type ParseOptions } from "./spec/load.ts";
export { clusterSchema } from "./spec/json-schema.ts";
export type { Argv } from "./clients/host/host.ts";
export type { Action } from "./engine/action.ts";
export type { Plan } from "./engine/plan.ts";
export type { ChangedValue } from "./kubeadm/differences.ts";
export type { ApplyResult, ChangeOptions, ConfirmOptions, DrainChoices } from "./operations/results.ts";
export { apply, type ApplyOptions } from "./operations/apply.ts";
export * from "./operations/backups/index.ts";
export { bundle, type BundleOptions, type BundleResult } from "./operations/bundle.ts";
export { checkCertificates, renewCertificates, type CertificateReport } from "./operations/certificates.ts";
export type { DataVolume } from "./providers/openstack/volumes.ts";
export { destroy, type DestroyOptions, type DestroyResult } from "./operations/destroy.ts";
export type { ProgressEvent, RunOptions } from "./engine/events.ts";
export { exec, type ExecOptions, type ExecResult } from "./operations/exec.ts";
export { kubeconfig, type KubeconfigOptions } from "./operations/kubeconfig.ts";
export type { IssuedKubeconfig } from "./state/kubeconfigs.ts";
export * from "./operations/upkeep/index.ts";
export { loadImage, type LoadImageOptions, type LoadImageResult } from "./operations/image/load.ts";
export { plan, type PlanOptions } from "./operations/plan.ts";
export { ProblemsError, type Problem } from "./state/problem.ts";
export {
  status,
  type AgentStatus,
  type EtcdStatus,
  type HostedStatus,
  type NodeStatus,
  type Status,
} from "./operations/status.ts";
export { adopt, type AdoptOptions } from "./operations/adopt.ts";
export type { Adoption } from "./operations/describe-cluster.ts";
export { diagnose, type Diagnosis } from "./operations/diagnose.ts";
export { proxy, type ProxyOptions } from "./operations/proxy.ts";
export { recover } from "./operations/recover.ts";
export { render, type RenderedNode, type Rendering, type RenderOptions } from "./operations/render.ts";
export { createJoinInfo, type JoinInfoOptions } from "./operations/join-info.ts";
export { parseJoinInfo, type JoinInfo } from "./kubeadm/join-info.ts";
export { bootstrapKubelet, type BootstrapResult } from "./agent/bootstrap.ts";
export { replace } from "./operations/replace.ts";
export type {
  ExposeResult,
  Exposure,
  GatewayApiExposure,
  IstioExposure,
  Withdrawal,
} from "./resources/exposure/routes/exposure.ts";
export { exposureObjects } from "./resources/exposure/routes/objects.ts";
export {
  expose,
  exposer,
  unexpose,
  type ExposeOptions,
  type Exposer,
  type UnexposeOptions,
} from "./operations/expose.ts";
export * from "./faketime/index.ts";
export { userData, type UserDataOptions } from "./operations/user-data.ts";
export { machineAddress, machineKubeconfig, type MachineKubeconfigOptions } from "./operations/machine.ts";
export type { MachineObjectOptions } from "./providers/machine-object.ts";
export type {
  MachineLogin,
  MachineProvider,
  MachineRequest,
  ProvidedMachine,
  ProviderContext,
} from "./providers/custom.ts";
