import { KeeladmError, messageOf } from "../../errors.ts";
import { interfaceOf, type CloudSettings } from "./clouds.ts";
import { exchange, isCloudError, type Call } from "./exchange.ts";
import { tokenRequest, usesToken } from "./token-request.ts";

const versions = {
  identity: "v3",
  compute: "v2.1",
  network: "v2.0",
  image: "v2",
  "block-storage": "v3",
  "load-balancer": "v2",
} as const;
export type Service = keyof typeof versions;

/** Most catalogs still have Cinder under its older name. */
const typesOf = (service: Service): string[] => (service === "block-storage" ? [service, "volumev3"] : [service]);

interface Endpoint {
  readonly interface: string;
  readonly region?: string;
  readonly region_id?: string;
  readonly url: string;
}

/** Who has signed in, and how. */
export interface Login {
  readonly user: { readonly id: string };
  readonly project?: { readonly id: string };
  readonly roles?: readonly { readonly id: string; readonly name: string }[];
  readonly application_credential?: { readonly restricted: boolean };
}

interface Token extends Login {
  readonly issued_at: string;
  readonly expires_at: string;
  readonly catalog?: readonly { readonly type: string; readonly endpoints: readonly Endpoint[] }[];
}

interface Credentials extends Token {
  readonly token: string;
  /** By this process's clock, since the cloud's may differ. */
  readonly renewAt: number;
}

/** Rocky's, from 2018. An older API would ignore the filter by tags, and a server group would need another form. */
const oldestCompute = "2.64";
const renewalMarginMs = 120_000;
const mostPages = 1000;

/** A catalog's URL may lack its version. */
export const versioned = (url: string, service: Service): string =>
  /\/v\d[\d.]*(\/|$)/.test(new URL(url).pathname)
    ? url.replace(/\/$/, "")
    : `${url.replace(/\/$/, "")}/${versions[service]}`;

export class LoginRefusedError extends KeeladmError {
  override readonly name: string = "LoginRefusedError";
}

/** One project of one cloud. It signs in on first use, and again before its token ends or once that is refused. */
export class Cloud {
  readonly settings: CloudSettings;
  readonly #signal: AbortSignal;
  #credentials: Promise<Credentials> | undefined;

  constructor(settings: CloudSettings, signal: AbortSignal) {
    this.settings = settings;
    this.#signal = signal;
  }

  async projectId(): Promise<string> {
    return (await this.#signedIn()).project?.id ?? "";
  }

  async login(): Promise<Login> {
    return this.#signedIn();
  }

  async offers(service: Service): Promise<boolean> {
    return this.#urlOf(await this.#signedIn(), service) !== undefined;
  }

  /** `microversion` is Nova's. */
  async send<T>(
    service: Service,
    method: Call["method"],
    path: string,
    body?: object,
    microversion: string = oldestCompute,
  ): Promise<T> {
    const computeVersion = { "openstack-api-version": `compute ${microversion}` };
    const sendAs = async (credentials: Credentials): Promise<T> => {
      const headers = { "x-auth-token": credentials.token, ...(service === "compute" && computeVersion) };
      const url = new URL(`${this.#endpoint(credentials, service)}/${path}`);
      return (await exchange(this.settings, { method, url, headers, body }, this.#signal)).body as T;
    };
    const credentials = await this.#signedIn();
    return sendAs(credentials).catch(async (error: unknown) => {
      if (!isCloudError(error, 401)) throw error;
      return sendAs(await this.#signedIn(credentials));
    });
  }

  /** The object that an answer wraps in its one key, or `undefined` if there is none. */
  async get<T>(service: Service, path: string): Promise<T | undefined> {
    const answer = await unlessAbsent(this.send<Record<string, T>>(service, "GET", path));
    return answer && Object.values(answer)[0];
  }

  async create<T>(service: Service, path: string, body: object, microversion?: string): Promise<T> {
    return Object.values(await this.send<Record<string, T>>(service, "POST", path, body, microversion))[0] as T;
  }

  async delete(service: Service, path: string): Promise<void> {
    await unlessAbsent(this.send(service, "DELETE", path));
  }

  /** Only the query of each next link is used. The rest may be relative, or name a host from behind a proxy. */
  async list<T>(service: Service, path: string, query: Record<string, string> = {}): Promise<T[]> {
    const key = collectionAt(path);
    const items: T[] = [];
    let search = `?${new URLSearchParams(query).toString()}`;
    for (let count = 0; count < mostPages; count++) {
      const page = await this.send<Record<string, unknown>>(service, "GET", `${path}${search}`);
      const [found, links = []] = [
        page[key] as T[],
        page[`${key}_links`] as { rel: string; href: string }[] | undefined,
      ];
      items.push(...found);
      const next = (page.next as string | undefined) ?? links.find(({ rel }) => rel === "next")?.href;
      if (next === undefined || found.length === 0) return items;
      // Octavia's leaves the filters out.
      const onward = Object.fromEntries(new URL(next, "http://any").searchParams);
      search = `?${new URLSearchParams({ ...query, ...onward }).toString()}`;
    }
    throw new KeeladmError(`OpenStack's list of ${key} has over ${mostPages} pages`);
  }

  /** Of calls that find one token wanting at the same time, only the first signs in. */
  async #signedIn(refused?: Credentials): Promise<Credentials> {
    const pending = (this.#credentials ??= this.#signIn());
    const credentials = await pending;
    if (credentials !== refused && performance.now() < credentials.renewAt) return credentials;
    if (this.#credentials === pending) this.#credentials = this.#signIn();
    return this.#credentials;
  }

  async #signIn(): Promise<Credentials> {
    const url = new URL(`${versioned(this.settings.values.auth_url ?? "", "identity")}/auth/tokens`);
    const call: Call = { method: "POST", url, body: tokenRequest(this.settings), repeatable: true };
    const { headers, body } = await exchange(this.settings, call, this.#signal).catch((cause: unknown) => {
      throw refusalOf(this.settings, cause) ?? cause;
    });
    const { token } = (body ?? {}) as { token?: Token };
    if (!token)
      throw new KeeladmError(`${url.origin} is not Keystone; check the auth_url of the cloud ${this.settings.name}`);
    const lifeMs = Date.parse(token.expires_at) - Date.parse(token.issued_at);
    const renewAt = performance.now() + Math.max(lifeMs - renewalMarginMs, lifeMs / 2);
    return { ...token, token: String(headers["x-subject-token"]), renewAt };
  }

  #urlOf({ catalog = [] }: Token, service: Service): string | undefined {
    const { values } = this.settings;
    if (service === "identity") return values.auth_url;
    const endpoints = catalog.filter(({ type }) => typesOf(service).includes(type)).flatMap((entry) => entry.endpoints);
    const region = values.region_name;
    const found = endpoints.find(
      (each) =>
        each.interface === interfaceOf(this.settings) && (!region || [each.region, each.region_id].includes(region)),
    );
    return values[`${service.replace("-", "_")}_endpoint_override`] ?? found?.url;
  }

  #endpoint(token: Token, service: Service): string {
    const url = this.#urlOf(token, service);
    if (url) return versioned(url, service);
    const {
      name,
      values: { region_name: region },
    } = this.settings;
    throw new KeeladmError(
      `the cloud ${name} has no ${interfaceOf(this.settings)} endpoint for ${service}${region ? ` in the region ${region}` : ""}`,
    );
  }
}

/** The key under which the answer to a path has its list. */
function collectionAt(path: string): string {
  const name = path
    .replace(/\/detail$/, "")
    .replace(/^(.*\/|os-)/, "")
    .replaceAll("-", "_");
  return name === "types" ? "volume_types" : name;
}

function refusalOf(settings: CloudSettings, cause: unknown): KeeladmError | undefined {
  const cloud = `the cloud ${settings.name}`;
  if (!usesToken(settings))
    // It answers 404 for an application credential that has been deleted.
    return isCloudError(cause, 401) || (isCloudError(cause, 404) && /application credential/i.test(messageOf(cause)))
      ? new LoginRefusedError(
          `Keystone refuses the credentials of ${cloud}; check its user, secret, project and domains`,
        )
      : undefined;
  const hint = "Get a new one, as with `openstack token issue`, and run the command again.";
  // Keystone does not tell an expired token from one that it never knew. A wrong path is a 404 too, with other words.
  if (isCloudError(cause, 404) && /\btoken\b/i.test(messageOf(cause)))
    return new KeeladmError(`the token of ${cloud} has expired, or is not valid`, { hint });
  return isCloudError(cause, 401)
    ? new KeeladmError(`the token of ${cloud} has expired, or its user has no role in the project`, { hint })
    : undefined;
}

function unlessAbsent<T>(answer: Promise<T>): Promise<T | undefined> {
  return answer.catch((error: unknown) => {
    if (isCloudError(error, 404)) return undefined;
    throw error;
  });
}
