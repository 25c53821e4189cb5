// Runs once, before all of the files here.
export { furnish as setup } from "./project.ts";
