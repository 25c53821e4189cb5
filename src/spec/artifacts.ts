import * as z from "zod";
import { parseImageRepository, parseProxyException, parseRegistryHost, parseUrl } from "./artifact-values.ts";
import { mapping, path, scalar, secret } from "./schema-parts.ts";

const registry = mapping({
  host: scalar(parseRegistryHost).describe("As image names have it, such as docker.io"),
  url: scalar(parseUrl)
    .optional()
    .describe("Where it is reached, if not at https://HOST: a mirror, which may have a path, or plain http"),
  username: z
    .string()
    .regex(/^[^\s:]+$/, "a user name has no space or colon")
    .optional(),
  password: secret.optional(),
  caFile: path.optional().describe("The certificate of a private CA"),
}).refine(({ username, password }) => !username === !password, { message: "a login needs both username and password" });

export const artifactsSchema = mapping({
  from: z.enum(["upstream", "packages"]).optional().describe("By default upstream, or packages for local pools"),
  delivery: z
    .enum(["auto", "ssh"])
    .default("auto")
    .describe("With auto, hosts download for themselves or pass files on. With ssh, each is sent everything"),
  bundles: z.array(path).default([]).describe("Written by `keeladm bundle`. With any, nothing is downloaded"),
  mirror: scalar(parseUrl).optional().describe("Serves https://HOST/PATH as MIRROR/HOST/PATH"),
  imageRepository: scalar(parseImageRepository).optional().describe("In place of registry.k8s.io"),
  registries: z.array(registry).default([]).describe("Logins, private CAs and mirrors"),
  proxy: mapping({
    url: z.union([scalar(parseUrl), secret]).describe("A secret if it holds a login"),
    noProxy: z.array(scalar(parseProxyException)).default([]).describe("The cluster's own ranges are always added"),
  }).optional(),
}).prefault({});
