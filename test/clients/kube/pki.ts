import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";

/** A new certificate authority in `folder`, as ca.crt and ca.key. What it issues lies beside them. */
export function newAuthority(folder) {
  const make = (name, subject, ...options) => {
    const [certFile, keyFile] = ["crt", "key"].map((ending) => join(folder, `${name}.${ending}`));
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(" ");
    const files = ["-out", certFile, "-keyout", keyFile];
    execFileSync("openssl", [...request, ...files, "-subj", subject, ...options], { stdio: "pipe" });
    return { certFile, keyFile, cert: readFileSync(certFile, "utf8"), key: readFileSync(keyFile, "utf8") };
  };
  const ca = make("ca", "/CN=test-ca");
  const signed = ["-CA", ca.certFile, "-CAkey", ca.keyFile, "-addext", "basicConstraints=critical,CA:FALSE"];
  return {
    ...ca,
    issue: (name, subject, hosts: string[] = []) => {
      const names = hosts.map((host) => `${isIP(host) ? "IP" : "DNS"}:${host}`).join(",");
      return make(name, subject, ...signed, ...(names ? ["-addext", `subjectAltName=${names}`] : []));
    },
  };
}
