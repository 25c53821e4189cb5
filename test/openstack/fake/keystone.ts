import { randomBytes, randomUUID } from "node:crypto";
import { STATUS_CODES } from "node:http";
import { matching, password, projectId, Refusal, remove, user } from "./answers.ts";

function refuse(code, message) {
  throw new Refusal(code, { error: { code, title: STATUS_CODES[code], message } });
}
const unauthorized = () => refuse(401, "The request you have made requires authentication.");

const newId = () => randomBytes(16).toString("hex");
const userId = newId();
const roles = ["member", "reader", "load-balancer_member"].map((name) => ({ id: newId(), name }));

/** `catalog` and `tokenSeconds` are asked at each login. */
export function keystone({ catalog, tokenSeconds }) {
  const credentials = [];
  /** Each valid token, with the application credential that it came from, if any. */
  const tokens = new Map();
  const shown = ({ secret: _secret, ...credential }) => credential;

  function credentialOf({ id, secret }, scope) {
    if (scope) unauthorized();
    // So that a test needs no call to have one.
    if (secret === password) return { id, name: "given", roles, unrestricted: false };
    const credential = find(id);
    return credential.secret === secret ? credential : unauthorized();
  }

  function check({ identity, scope }) {
    if (identity.application_credential) return credentialOf(identity.application_credential, scope);
    const { project } = scope;
    if (identity.token) {
      if (!tokens.has(identity.token.id)) refuse(404, "Failed to validate token");
      if (project.id !== projectId && project.name !== "demo") unauthorized();
      return tokens.get(identity.token.id);
    }
    const given = identity.password.user;
    const isUser = given.name === user && given.domain.name === "people" && given.password === password;
    return isUser && project.name === "demo" && project.domain.id === "default" ? undefined : unauthorized();
  }

  function signIn({ body }) {
    const [id, credential] = [randomUUID(), check(body.auth)];
    tokens.set(id, credential);
    const [issued_at, expires_at] = [0, tokenSeconds()].map((seconds) => new Date(seconds * 1000).toISOString());
    const token = {
      issued_at,
      expires_at,
      user: { id: userId, name: user },
      project: { id: projectId, name: "demo" },
      roles: credential?.roles ?? roles,
      catalog: catalog(),
      ...(credential && {
        application_credential: { id: credential.id, name: credential.name, restricted: !credential.unrestricted },
      }),
    };
    return [201, { token }, { "x-subject-token": id }];
  }

  const find = (id) =>
    credentials.find((each) => each.id === id) ?? refuse(404, `Could not find Application Credential: ${id}.`);

  function requireUnrestricted(headers) {
    const source = tokens.get(headers["x-auth-token"]);
    if (source && !source.unrestricted)
      refuse(
        403,
        "Using method 'application_credential' is not allowed for managing additional application credentials.",
      );
  }

  function create({ name, description = null, roles: asked = [], unrestricted = null }) {
    const roleOf = ({ id, name: wanted }) =>
      roles.find((role) => role.id === id || role.name === wanted) ??
      refuse(400, "Cannot create an application credential with unassigned role");
    const granted = asked.length > 0 ? asked.map(roleOf) : roles;
    if (credentials.some((other) => other.name === name))
      refuse(
        409,
        `Conflict occurred attempting to store application_credential - Duplicate entry found with name ${name}.`,
      );
    const secret = randomBytes(64).toString("base64url");
    credentials.push({ id: newId(), name, description, secret, project_id: projectId, roles: granted, unrestricted });
    return credentials.at(-1);
  }

  const routes = {
    "POST auth/tokens": signIn,
    "GET users/:user/application_credentials": ({ url }) => [
      200,
      { application_credentials: matching(credentials, url, "name").map(shown) },
    ],
    "POST users/:user/application_credentials": ({ headers, body }) => {
      requireUnrestricted(headers);
      return [201, { application_credential: create(body.application_credential) }];
    },
    "DELETE users/:user/application_credentials/:id": ({ headers, id }) => {
      requireUnrestricted(headers);
      return remove(credentials, find(id));
    },
  };

  function admit({ line, headers }) {
    if (line.endsWith("/auth/tokens")) return;
    if (!tokens.has(headers["x-auth-token"])) unauthorized();
    const source = tokens.get(headers["x-auth-token"]);
    // Keystone says that a token's credential is gone, where the other services say only that the token is bad.
    if (source?.secret && !credentials.includes(source))
      (line.includes(" /identity/") ? find : unauthorized)(source.id);
  }
  return { routes, admit, tokens, credentials };
}
