import { shell } from "../../clients/host/shell.ts";
import debianInstallText from "./install-with-apt.sh";

/** What the script prints last is this and apt's own words, if that is so. */
export const updateFailed = "apt-get update failed:";

export const debianInstallFunction: string = shell(debianInstallText, {
  update_failed: updateFailed,
});
