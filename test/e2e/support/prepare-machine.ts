import { prepareMachine, previousVersion, version } from "./machine.ts";

export default () => prepareMachine([version, previousVersion]);
