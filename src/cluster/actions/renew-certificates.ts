import { issueCertificates, restartForCertificates } from "../../resources/pki/renew-certificates.ts";
import { targetOf, type ActionContext } from "./context.ts";

export async function renewCertificates(context: ActionContext): Promise<void> {
  const { host } = await targetOf(context);
  await issueCertificates(host);
  await restartForCertificates(host, context.session.timeout);
}
