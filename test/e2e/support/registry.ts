import { createSign, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { waitUntilClear } from "../../../src/wait.ts";
import { newAuthority } from "../../clients/kube/pki.ts";
import { installPackages, unpackPackage } from "../../faketime/support/debian.ts";
import { freePorts, startDaemon } from "./bare-api.ts";
import { start, succeeding } from "./cli.ts";
import { cachedFolder, never, scratchFolder } from "./machine.ts";

export const login = { username: "puller", password: `p@ss "word" $1` };
const basic = `Basic ${Buffer.from(`${login.username}:${login.password}`).toString("base64")}`;

/** Issues tokens as Docker's token specification has it. Without the login, they are good only for reading `public/`. */
function tokenServer({ cert, key }) {
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  return createServer({ cert, key }, ({ method, url, headers }, response) => {
    // containerd tries OAuth's way first.
    if (method !== "GET") return response.writeHead(404).end();
    if (headers.authorization && headers.authorization !== basic) return response.writeHead(401).end();
    const query = new URL(url, "https://any").searchParams;
    const access = query
      .getAll("scope")
      .map((scope) => scope.split(":"))
      .filter(([, name]) => headers.authorization || name.startsWith("public/"))
      .map(([type, name, actions]) => ({ type, name, actions: actions.split(",") }));
    const now = Math.floor(Date.now() / 1000);
    const header = { typ: "JWT", alg: "ES256", x5c: [new X509Certificate(cert).raw.toString("base64")] };
    const signed = `${encode(header)}.${encode({ iss: "test", aud: query.get("service"), nbf: now, exp: now + 300, access })}`;
    const signature = createSign("sha256").update(signed).sign({ key, dsaEncoding: "ieee-p1363" }, "base64url");
    return response.end(JSON.stringify({ token: `${signed}.${signature}` }));
  });
}

/** Debian's docker-registry under a private CA. With `auth: "token"` it asks for tokens. Call `stop` when done. */
export async function startRegistry({ address = "127.0.0.1", auth = "token", prefix = "" } = {}) {
  const program = join(
    await cachedFolder("docker-registry", async (draft) => unpackPackage("docker-registry", draft)),
    "usr/bin/docker-registry",
  );
  const folder = scratchFolder();
  const authority = newAuthority(folder);
  const certificate = authority.issue("registry", "/CN=registry", [address]);
  const tokens = tokenServer(certificate).listen(0, address);
  await once(tokens, "listening");
  const [port, sparePort] = await freePorts(2);
  const realm = `https://${address}:${tokens.address().port}/token`;
  const settings = {
    version: "0.1",
    log: { level: "error", accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: join(folder, "data") } },
    http: { tls: { certificate: certificate.certFile, key: certificate.keyFile } },
    ...(auth === "token" && {
      auth: { token: { realm, service: "registry", issuer: "test", rootcertbundle: authority.certFile } },
    }),
  };
  // skopeo knows no prefix, so with one it pushes to a second server on the same folder.
  const servers = [{ port, prefix: prefix && `${prefix}/` }, ...(prefix ? [{ port: sparePort }] : [])];
  const daemons = await Promise.all(
    servers.map(async (own) => {
      const [path, http] = [
        join(folder, `${own.port}.yaml`),
        { ...settings.http, addr: `${address}:${own.port}`, prefix: own.prefix },
      ];
      writeFileSync(path, JSON.stringify({ ...settings, http }));
      const daemon = startDaemon(program, ["serve", path]);
      const closed = () => {
        const socket = connect(own.port, address);
        return once(socket, "connect").then(() => void socket.destroy(), String);
      };
      await Promise.race([daemon.ended, waitUntilClear(closed, { what: "the registry", seconds: 30, signal: never })]);
      return daemon;
    }),
  );

  const host = `${address}:${port}`;
  mkdirSync(join(folder, "trusted"));
  writeFileSync(join(folder, "trusted/ca.crt"), authority.cert);
  return {
    host,
    caFile: authority.certFile,
    /** skopeo does the pushing, so that what keeladm pulls was not written by keeladm's own idea of the protocol. */
    async push(archive, name, ...flags) {
      installPackages("skopeo");
      const access = [`--dest-cert-dir=${folder}/trusted`, `--dest-creds=${login.username}:${login.password}`];
      const quickly = ["--dest-compress-format=gzip", "--dest-compress-level=1"];
      const args = [
        "--insecure-policy",
        "copy",
        ...access,
        ...quickly,
        ...flags,
        archive,
        `docker://${address}:${servers.at(-1).port}/${name}`,
      ];
      await succeeding(start("skopeo", args).done);
    },
    stop: async () => {
      tokens.close();
      for (const daemon of daemons) await daemon.stop();
    },
  };
}
