export type { AdmissionContext, AdmissionPlugin } from "./webhook/plugin.ts";
export type { AdmittedContainer, AdmittedPod } from "./webhook/pod.ts";
export { serveAdmission, type ServeAdmissionOptions } from "./webhook/serve.ts";
export type { AdmissionServer } from "./webhook/server.ts";
export {
  advanceFakeTime,
  fakeTimePlugin,
  fakeTimeStatus,
  installFakeTime,
  setFakeTime,
  uninstallFakeTime,
  unsetFakeTime,
  type FakeTimeOptions,
} from "./library.ts";
export type { InstallFakeTimeOptions } from "./install.ts";
export type { ClockChange } from "./namespace-clock.ts";
export type { FakeTimeStatus, NamespaceClock } from "./status.ts";
