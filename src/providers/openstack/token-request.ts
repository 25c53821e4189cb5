import { UsageError } from "../../errors.ts";
import type { CloudSettings } from "./clouds.ts";

/** With none named, it follows from the secret that the cloud has. */
function authTypeOf({ values }: CloudSettings): string {
  if (values.auth_type) return values.auth_type;
  if (values.application_credential_secret) return "applicationcredential";
  return values.token && !values.password ? "token" : "password";
}

export const usesToken = (settings: CloudSettings): boolean => /^(v3)?token$/.test(authTypeOf(settings));

/** The body of Keystone's `POST /v3/auth/tokens`. */
export function tokenRequest(settings: CloudSettings): object {
  const { name: cloud, values } = settings;
  const refuse = (why: string): never => {
    throw new UsageError(`the cloud ${cloud} ${why}`);
  };
  const required = (key: string): string => values[key] ?? refuse(`has no ${key}`);
  /** A user and a project each have their own domain. */
  const reference = (kind: "user" | "project", nameKey: string): object => {
    if (values[`${kind}_id`]) return { id: values[`${kind}_id`] };
    const name = required(nameKey);
    const [domain] = [`${kind}_domain`, "domain", "default_domain"].flatMap((prefix): object[] => {
      const [id, named] = [
        values[`${prefix}_id`] ?? (prefix === "default_domain" ? values[prefix] : undefined),
        values[`${prefix}_name`],
      ];
      return id ? [{ id }] : named ? [{ name: named }] : [];
    });
    return { name, domain: domain ?? refuse(`names a ${kind}, and has no ${kind}_domain_name or ${kind}_domain_id`) };
  };

  const type = authTypeOf(settings);
  if (/^(v3)?applicationcredential$/.test(type)) {
    const id = values.application_credential_id;
    const credential = id
      ? { id }
      : { name: required("application_credential_name"), user: reference("user", "username") };
    // It has its own project, and Keystone refuses a scope beside it.
    const application_credential = { ...credential, secret: required("application_credential_secret") };
    return { auth: { identity: { methods: ["application_credential"], application_credential } } };
  }
  const isToken = usesToken(settings);
  if (!isToken && !/^(v3)?password$/.test(type))
    refuse(`has the auth_type ${type}; keeladm signs in with a password, an application credential or a token`);
  const identity = isToken
    ? { methods: ["token"], token: { id: required("token").trim() } }
    : {
        methods: ["password"],
        password: { user: { ...reference("user", "username"), password: required("password") } },
      };
  return { auth: { identity, scope: { project: reference("project", "project_name") } } };
}
