import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { apply as mergePatch } from "tiny-merge-patch";
import * as z from "zod";
import { messageOf, UsageError } from "../../errors.ts";
import { checkFile, readUserFile } from "../../spec/checked-file.ts";
import type { OpenStackPool } from "../../spec/cluster.ts";
import { ClusterFileError, quoted } from "../../spec/file-error.ts";
import { normalised } from "../../spec/syntax.ts";

/** One cloud's settings, flat, under the names that openstacksdk gives them. */
export interface CloudSettings {
  readonly name: string;
  readonly values: Readonly<Record<string, string | undefined>>;
  /** It may name a proxy. */
  readonly env?: NodeJS.ProcessEnv;
}

export const interfaceOf = ({ values }: CloudSettings): string =>
  (values.interface ?? values.endpoint_type ?? "public").replace(/URL$/, "");

export const verifiesTls = ({ values }: CloudSettings): boolean =>
  !/^(false|no|off)$/i.test(values.verify ?? "") && !/^(true|yes|on)$/i.test(values.insecure ?? "");

type Section = Record<string, unknown>;

export interface Surroundings {
  readonly env: NodeJS.ProcessEnv;
  readonly cwd: string;
}

const sections = z.record(z.string(), z.record(z.string(), z.unknown()).optional()).optional();
const fileSchema = z.looseObject({ clouds: sections, "public-clouds": sections }).nullable();

async function readFirst(
  name: string,
  override: string | undefined,
  { env, cwd }: Surroundings,
): Promise<z.output<typeof fileSchema>> {
  const home = join(env.HOME ?? homedir(), ".config");
  const folders = [
    cwd,
    ...[env.XDG_CONFIG_HOME || home, home, "/etc/xdg", "/etc"].map((folder) => join(folder, "openstack")),
  ];
  const usual = folders.flatMap((folder) => ["yaml", "yml", "json"].map((suffix) => join(folder, `${name}.${suffix}`)));
  const path = [...(override ? [resolve(cwd, override)] : []), ...usual].find(existsSync);
  if (path === undefined) return null;
  const text = await readUserFile(path);
  if (!/^[^#\n]*\w/m.test(text)) return null;
  try {
    return checkFile(fileSchema, text, path).value;
  } catch (error) {
    if (!(error instanceof ClusterFileError)) throw error;
    const lines = normalised(text).split("\n");
    const holdsSecret = (line: number): boolean => /password|secret|token/i.test(lines[line - 1] ?? "");
    const message = "this line is not valid YAML; put its secret in single quotes";
    throw new ClusterFileError(
      error.problems.map((problem) => (holdsSecret(problem.line) ? { ...problem, message } : problem)),
    );
  }
}

/** What is under `auth` goes before its namesake beside it. */
function flattened({ auth, regions, ...rest }: Section, wantedRegion?: string): Record<string, string> {
  const listed = (Array.isArray(regions) ? regions : []).map((each: unknown) =>
    typeof each === "object" ? (each as { name?: unknown; values?: Section }) : { name: each },
  );
  const region_name = wantedRegion ?? rest.region_name ?? listed[0]?.name;
  const { auth: regionAuth, ...regional } = listed.find(({ name }) => name === region_name)?.values ?? {};
  const entries = Object.entries({
    ...rest,
    ...regional,
    ...(auth as Section),
    ...(regionAuth as Section),
    region_name,
  });
  return Object.fromEntries(
    entries.flatMap(([key, value]) =>
      ["string", "number", "boolean"].includes(typeof value) && value !== ""
        ? [
            [
              key
                .replaceAll("-", "_")
                .replace(/^tenant_/, "project_")
                .replace(/^auth_token$/, "token"),
              String(value),
            ],
          ]
        : [],
    ),
  );
}

/** Finds a cloud as openstacksdk does. `OS_*` variables make a cloud of their own, and never change a named one. */
export async function findCloud(
  { cloud, region }: Pick<OpenStackPool, "cloud" | "region">,
  surroundings: Surroundings = { env: process.env, cwd: process.cwd() },
): Promise<CloudSettings> {
  const { env, cwd } = surroundings;
  const open = await readFirst("clouds", env.OS_CLIENT_CONFIG_FILE, surroundings);
  const secure = await readFirst("secure", env.OS_CLIENT_SECURE_FILE, surroundings);
  const clouds = new Map(
    Object.entries(mergePatch(open?.clouds ?? {}, secure?.clouds ?? {}) as Record<string, Section | undefined>),
  );
  const fromEnv = Object.entries(env).flatMap(([key, value]) =>
    /^OS_(?!CLOUD$)/.test(key) ? [[key.slice(3).toLowerCase(), value]] : [],
  );
  const envName = env.OS_AUTH_URL ? env.OS_CLOUD_NAME || "envvars" : undefined;
  if (envName) clouds.set(envName, Object.fromEntries(fromEnv) as Section);

  const names = [...clouds.keys()];
  const name = cloud ?? (env.OS_CLOUD || envName) ?? (names.length === 1 ? names[0] : undefined);
  const section = clouds.get(name ?? "");
  if (name === undefined || !section) {
    const known =
      names.length > 0 ? `there is ${names.join(", ")}` : "no clouds.yaml holds any, and OS_AUTH_URL is not set";
    throw new UsageError(
      `${name === undefined ? "no OpenStack cloud is named" : `no OpenStack cloud is named ${quoted(name)}`}; ${known}`,
      {
        hint: "Set the pool's openstack.cloud, or OS_CLOUD.",
      },
    );
  }
  const own = flattened(section, region);
  const profile = own.profile ?? own.cloud;
  const defaults =
    profile === undefined
      ? {}
      : (await readFirst("clouds-public", undefined, surroundings))?.["public-clouds"]?.[profile];
  const values: Record<string, string | undefined> = {
    ...flattened(defaults ?? {}),
    ...own,
  };
  if (!URL.canParse(values.auth_url ?? "") || !/^https?:/.test(values.auth_url ?? "")) {
    const why = defaults ? "" : `, and no clouds-public.yaml has its profile ${quoted(profile)}`;
    throw new UsageError(`the cloud ${name} has no http or https auth_url${why}`);
  }
  // From here on they hold the PEM texts, and not their paths.
  for (const key of ["cacert", "cert", "key"]) {
    const path = values[key]?.replace(/^~(?=\/)/, env.HOME ?? homedir());
    if (path === undefined) continue;
    values[key] = await readFile(resolve(cwd, path), "utf8").catch((cause: unknown) => {
      throw new UsageError(`cannot read the ${key} of the cloud ${name}: ${messageOf(cause)}`, { cause });
    });
  }
  return { name, values, env };
}
