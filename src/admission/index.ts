export type { AdmissionContext, AdmissionPlugin } from "./plugin.ts";
export type { AdmittedContainer, AdmittedPod } from "./pod.ts";
export { serveAdmission, type ServeAdmissionOptions } from "./serve.ts";
export type { AdmissionServer } from "./server.ts";
export {
  advanceFakeTime,
  fakeTimePlugin,
  fakeTimeStatus,
  installFakeTime,
  setFakeTime,
  uninstallFakeTime,
  unsetFakeTime,
  type FakeTimeOptions,
} from "./faketime/library.ts";
export type { InstallFakeTimeOptions } from "./faketime/install.ts";
export type { ClockChange } from "./faketime/namespace-clock.ts";
export type { FakeTimeStatus, NamespaceClock } from "./faketime/status.ts";
