import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { certificatesIn } from "../../clients/kube/certificates.ts";
import { messageOf, UsageError } from "../../errors.ts";
import type { AdmissionPlugin } from "./plugin.ts";
import { startServer, type AdmissionServer, type KeyPair } from "./server.ts";

export interface ServeAdmissionOptions {
  /** They run in this order. */
  readonly plugins: readonly AdmissionPlugin[];
  /** 0 for any. */
  readonly port: number;
  /** By default, every address. */
  readonly address?: string | undefined;
  /** Paths of PEM files. They are read again every second. */
  readonly tlsCert: string;
  readonly tlsKey: string;
  readonly log?: ((line: string) => void) | undefined;
}

/** A mutating webhook for new pods, on `POST /mutate`. */
export async function serveAdmission(options: ServeAdmissionOptions): Promise<AdmissionServer> {
  const { plugins, port, address, tlsCert, tlsKey, log = () => {} } = options;
  return startServer({ plugins, port, address, log, keyPair: () => readKeyPair(tlsCert, tlsKey), reloadSeconds: 1 });
}

async function readPem<T>(path: string, what: string, parse: (text: string) => T): Promise<T> {
  const text = await readFile(path, "utf8").catch((cause: unknown) => {
    throw new UsageError(`cannot read ${path}: ${messageOf(cause)}`, { cause });
  });
  try {
    return parse(text.replace(/^\uFEFF/, ""));
  } catch (cause) {
    throw new UsageError(`${path} holds no ${what} in PEM form`, { cause });
  }
}

/** Only the certificates, since the same file may hold a key. */
export function readCertificates(path: string): Promise<string> {
  return readPem(path, "certificate", (text) => {
    // With none, the parser says what is wrong.
    const [first = "", ...rest] = certificatesIn(text);
    return [first, ...rest].map((block) => new X509Certificate(block).toString()).join("");
  });
}

async function readKeyPair(certPath: string, keyPath: string): Promise<KeyPair> {
  const cert = await readCertificates(certPath);
  const key = await readPem(keyPath, "unencrypted private key", (text) => createPrivateKey(text));
  if (!new X509Certificate(cert).checkPrivateKey(key)) throw new UsageError(`${keyPath} is not the key of ${certPath}`);
  return { cert, key: key.export({ type: "pkcs8", format: "pem" }).toString() };
}
