export type { ExposeResult, Exposure, GatewayApiExposure, IstioExposure, Withdrawal } from "./exposure.ts";
export { exposureObjects } from "./objects.ts";
export { expose, exposer, unexpose, type ExposeOptions, type Exposer } from "./operations.ts";
