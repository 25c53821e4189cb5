import type { Finding } from "../file-error.ts";
import type { ClusterFile } from "../schema.ts";

export function* checkBackups({ recipients = [], s3 }: ClusterFile["spec"]["backups"]): Generator<Finding> {
  const at = (key: string, message: string): Finding => ({ path: ["spec", "backups", key], atKey: true, message });
  if (s3 && recipients.length === 0)
    yield at("s3", "backups in S3 are always encrypted; add recipients, with a public key from age-keygen");
  if (!s3 && recipients.length > 0)
    yield at("recipients", "recipients is for backups in S3; add s3, or use `keeladm backup --recipient`");
}
