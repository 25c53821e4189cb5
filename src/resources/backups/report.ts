// What the control planes know of the store, so that `status` needs neither its keys nor a way to it.
import { printFile, type Probe } from "../../node/probes.ts";
import { decodeRecord } from "../../stored.ts";
import { backupPaths } from "./paths.ts";

/** Written each time that a control plane has looked at the store. */
export interface SenderReport {
  /** The cluster's newest backup, whoever sent it. Its time is by the store's clock. */
  readonly newest?: { readonly name: string; readonly time: number; readonly bytes: number } | undefined;
  /** How far the store's clock is ahead of the host's. */
  readonly clockOffset: number;
  readonly failure?: string | undefined;
}

export interface Sender {
  readonly settingsSha256: string;
  /** When it got its settings, by its own clock. */
  readonly since: number;
  readonly report: SenderReport | undefined;
}

declare module "../../node/facts.ts" {
  interface Facts {
    /** Set on a control plane that sends backups. */
    readonly sender?: Sender | undefined;
  }
}

const { settings, report } = backupPaths;

export const senderProbe: Probe = {
  commands: {
    senderSettings: `[[ -e ${settings} ]] && stat -c %Y ${settings} && sha256sum ${settings}`,
    senderReport: printFile(report),
  },
  parse(text, label) {
    const [[seconds, settingsSha256], written] = [text("senderSettings").split(/\s/), text("senderReport")];
    if (!settingsSha256) return { sender: undefined };
    const found = written ? decodeRecord<SenderReport>(written, `${report} on ${label}`) : undefined;
    return { sender: { settingsSha256, since: Number(seconds) * 1000, report: found } };
  },
};
