import { describe, expect, test } from "vitest";
import { findCloud } from "../../src/providers/openstack/clouds.ts";
import { tokenRequest } from "../../src/providers/openstack/token-request.ts";
import { inFreshFolder } from "../cli/program.ts";

const { at, put } = inFreshFolder();
const find = (pool = {}, env = {}) => findCloud(pool, { env: { HOME: at("home"), ...env }, cwd: at() });
const cloudsFile = (name, url = "https://a.invalid") =>
  `clouds:\n  ${name}:\n    auth:\n      auth_url: ${url}\n      username: ada\n`;

describe("finding a cloud", () => {
  test("the first clouds.yaml wins, and secure.yaml is sought apart and laid over it", async () => {
    put("home/.config/openstack/clouds.yaml", cloudsFile("home"));
    put(
      "home/.config/openstack/secure.yml",
      "clouds: {home: {auth: {password: h}}, here: {auth: {password: 0123, username: bo}}}",
    );
    expect((await find({ cloud: "home" })).values).toMatchObject({ username: "ada", password: "h" });
    put("clouds.yaml", cloudsFile("here"));
    expect((await find({ cloud: "here" })).values).toMatchObject({ username: "bo", password: "0123" });
    await expect(find({ cloud: "home" })).rejects.toThrow("the cloud home has no http or https auth_url");
    put("other.json", JSON.stringify({ clouds: { home: { auth_url: "http://b.invalid" } } }));
    expect((await find({ cloud: "home" }, { OS_CLIENT_CONFIG_FILE: "other.json" })).values.auth_url).toBe(
      "http://b.invalid",
    );
  });

  test("OS_* variables are a cloud of their own, and change no named one", async () => {
    put("clouds.yaml", cloudsFile("named"));
    const env = { OS_AUTH_URL: "https://env.invalid", OS_USERNAME: "eve", OS_TENANT_NAME: "p", OS_REGION_NAME: "far" };
    expect((await find()).name).toBe("named");
    expect(await find({}, env)).toMatchObject({
      name: "envvars",
      values: { username: "eve", project_name: "p", region_name: "far" },
    });
    expect((await find({}, { ...env, OS_CLOUD: "named" })).values).toEqual({
      auth_url: "https://a.invalid",
      username: "ada",
    });
  });

  test("a profile gives defaults, and the pool's region goes before the cloud's", async () => {
    put(
      "clouds.yaml",
      "clouds: {c: {profile: vendor, regions: [one, {name: two, values: {interface: admin}}], auth: {project_id: 1234}}}",
    );
    put("clouds-public.yaml", "public-clouds: {vendor: {interface: internal, auth: {auth_url: 'https://v.invalid'}}}");
    expect((await find()).values).toMatchObject({
      auth_url: "https://v.invalid",
      interface: "internal",
      project_id: "1234",
      region_name: "one",
    });
    expect((await find({ region: "two" })).values).toMatchObject({ region_name: "two", interface: "admin" });
  });

  test("a byte order mark and CRLF make no difference, and UTF-16 is named", async () => {
    put("clouds.yaml", `\uFEFF${cloudsFile("c").replaceAll("\n", "\r\n")}`);
    expect((await find()).values.username).toBe("ada");
    put("clouds.yaml", Buffer.from(`\uFEFF${cloudsFile("c")}`, "utf16le"));
    await expect(find()).rejects.toThrow("not UTF-8 text");
  });

  test("an error names the clouds that there are, and never shows a secret", async () => {
    await expect(find()).rejects.toThrow("no clouds.yaml holds any, and OS_AUTH_URL is not set");
    put("clouds.yaml", "clouds: {a: {}, b: {}}");
    await expect(find()).rejects.toThrow("no OpenStack cloud is named; there is a, b");
    for (const secret of ["*hunter2", "!hunter2", "@hunter2", '"hunter2\\q"', "|hunter2"]) {
      put("clouds.yaml", `${cloudsFile("c")}      password: ${secret}\n`);
      expect(await find().catch(String)).toMatch(/^(?![^]*hunter2)[^]*clouds.yaml:6/);
    }
  });
});

describe("a request for a token", () => {
  const request = (values) => tokenRequest({ name: "c", values }).auth;
  const ada = { username: "ada", password: "x", project_name: "p" };

  test("keeps the user's domain and the project's apart", () => {
    const { identity, scope } = request({ ...ada, user_domain_name: "people", project_domain_id: "default" });
    expect([identity.password.user.domain, scope.project.domain]).toEqual([{ name: "people" }, { id: "default" }]);
    expect(request({ ...ada, domain_name: "both" }).scope.project.domain).toEqual({ name: "both" });
    expect(() => request({ ...ada, user_domain_name: "people" })).toThrow("has no project_domain_name");
  });

  test("by an application credential has no scope", () => {
    const values = {
      ...ada,
      auth_type: "v3applicationcredential",
      application_credential_id: "i",
      application_credential_secret: "s",
    };
    expect(request(values)).toEqual({
      identity: { methods: ["application_credential"], application_credential: { id: "i", secret: "s" } },
    });
  });

  test("of another kind is refused by name", () => {
    expect(() => request({ auth_type: "v3oidcpassword" })).toThrow("has the auth_type v3oidcpassword");
  });
});
