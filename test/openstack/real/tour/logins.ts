import { send, testLogin } from "../../project.ts";

export async function tourLogins({ authUrl, project, answers, keystone, nova }) {
  async function signIn(what, auth) {
    answers[what] = await send("POST", `${authUrl}/v3/auth/tokens`, { auth });
    return answers[what].headers.get("x-subject-token");
  }
  const byToken = (id) => ({ ...testLogin(), identity: { methods: ["token"], token: { id } } });
  await signIn("a login by token", byToken(await signIn("a login", testLogin())));
  await signIn("a wrong password", testLogin("wrong"));
  await signIn("an unknown token", byToken("unknown"));

  const path = "users/:user/application_credentials";
  const make = async (what, fields, token) =>
    (await keystone(what, "POST", path, { application_credential: fields }, token)).application_credential;
  const by = ({ id, secret }) => ({
    identity: { methods: ["application_credential"], application_credential: { id, secret } },
  });
  const roles = project.signedIn.body.token.roles.map(({ id }) => ({ id }));
  const restricted = await make("a new credential", { name: "r", description: "d", roles });
  const free = await make("an unrestricted credential", { name: "u", unrestricted: true });
  await make("the same name", { name: "r" });
  await make("an unknown role", { name: "n", roles: [{ id: "unknown" }] });
  await keystone("credentials", "GET", path);

  const token = await signIn("a login by credential", by(restricted));
  await signIn("a wrong secret", by({ ...restricted, secret: "wrong" }));
  await signIn("a credential with a scope", { ...testLogin(), ...by(restricted) });
  await keystone("credentials, by a restricted one", "GET", path, undefined, token);
  await make("a credential by a restricted one", { name: "n" }, token);
  await keystone("a removal by a restricted one", "DELETE", `${path}/${free.id}`, undefined, token);
  const freeToken = await signIn("a login by an unrestricted credential", by(free));
  const child = await make("a credential by an unrestricted one", { name: "c", roles }, freeToken);
  await keystone("removing a credential's maker", "DELETE", `${path}/${free.id}`);
  await signIn("a credential whose maker is gone", by(child));
  await keystone("removing the one that it made", "DELETE", `${path}/${child.id}`);

  for (const time of ["once", "twice"])
    await keystone(`removing a credential ${time}`, "DELETE", `${path}/${restricted.id}`);
  await signIn("a removed credential", by(restricted));
  await keystone("a removed credential's token", "GET", path, undefined, token);
  await nova("a removed credential's token at Nova", "GET", "limits", undefined, token);
}
