import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { run } from "../../src/clients/host/run.ts";
import { Connections } from "../../src/clients/ssh/connections.ts";
import { cliPath, start } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { addUser, newKey, sshProcesses, stillRunning } from "./support/logins.ts";
import { never } from "./support/machine.ts";
import { slowLink } from "./support/slow-link.ts";

const lab = new Lab("ssh");
const { keeladm } = lab;
const password = `it's "a" pass$word\\ 密码`;
let key, jumpKey;

const use = (ssh, hosts = ["a"]) =>
  lab.write({
    controlPlanes: hosts,
    spec: { ssh: { identityFile: key.path, knownHostsFile: "known_hosts", configFile: "/dev/null", ...ssh } },
  });
const whoami = (options) => keeladm.launch(["exec", "--", "id", "-un"], options).done;
const asRoot = { status: 0, stdout: "a: root\n", stderr: "" };

beforeAll(async () => {
  await lab.boot("a", "b", "c", "jump");
  key = newKey(join(lab.folder, "a key, 100%"));
  jumpKey = newKey(join(lab.folder, "jump-key"));
  await addUser(lab, "a", "free", key, "NOPASSWD: ALL");
  await addUser(lab, "a", "asked", key, "ALL");
  await addUser(lab, "a", "powerless", key);
  await addUser(lab, "jump", "gate", jumpKey);
  await addUser(lab, "jump", "same", key);
  await lab.sh("a", "chpasswd", `asked:${password}\n`);
  await lab.sh(
    "a",
    "cat >/etc/sudoers.d/language",
    'Defaults passprompt="[sudo] %p 的密码：", passprompt_override, badpass_message="对不起，请重试。", lecture=always\n',
  );
  await lab.sh("jump", "usermod --shell /usr/sbin/nologin gate");
  const sshd = "Port 22\nPort 2222\nAllowTcpForwarding no\nBanner /etc/issue\n";
  await lab.sh("a", "cat >/etc/ssh/sshd_config.d/test.conf; ssh-keygen -qA; systemctl restart ssh", sshd);
  await lab.sh("jump", "ssh-keygen -qA; systemctl restart ssh");
});

beforeEach(() => rmSync(lab.knownHostsFile, { force: true }));
afterAll(() => lab.close());

describe("sudo", () => {
  test("needs no password where sudoers asks for none, and a password that is given does not reach the command", async () => {
    use({ user: "free", port: 2222, sudoPassword: { fromEnv: "SUDO" } });
    const result = await keeladm.launch(["exec", "--", "sh", "-c", "id -un; cat"], { env: { SUDO: password } }).done;
    expect(result).toEqual(asRoot);
  });

  test("works when it asks for its password in Chinese", async () => {
    writeFileSync(join(lab.folder, "secret"), `\uFEFF${password}\r\n`);
    use({ user: "asked", sudoPassword: { fromFile: "./secret" } });
    const { status, stdout } = await keeladm.attempt(
      "exec",
      "--",
      "sh",
      "-c",
      "id -un; cat; ps -eo args; journalctl --no-pager",
    );
    expect(status).toBe(0);
    expect(stdout).toMatch(/^a: root\na: COMMAND/);
    expect(stdout).not.toContain("pass$word");
  });

  test.each([
    ["none is given", { user: "asked" }, /sudo needs a password, and none was given/],
    ["it is wrong", { user: "asked", sudoPassword: { fromEnv: "SUDO" } }, /sudo refused/],
    ["the user has no rights", { user: "powerless", sudoPassword: { fromEnv: "SUDO" } }, /sudo refused/],
  ])("is named in one error when a password is needed and %s", async (_, ssh, message) => {
    use(ssh);
    const { status, stderr } = await keeladm.launch(["plan"], { env: { SUDO: "wrong-secret" } }).done;
    expect(status).toBe(1);
    expect(stderr).toMatch(message);
    expect(stderr).toMatch(/^error: a problem stops this run/);
    expect(stderr).not.toContain("wrong-secret");
  });

  test("is asked for on a terminal, and not shown", async () => {
    use({ user: "asked" });
    const terminal = spawn("script", [
      "-qec",
      `'${process.execPath}' '${cliPath}' exec -f '${lab.file}' -- id -un`,
      "/dev/null",
    ]);
    let screen = "";
    terminal.stdout.on("data", (chunk) => (screen += chunk));
    await expect.poll(() => screen).toContain("sudo password for");
    terminal.stdin.write(`${password}\r`);
    expect(await once(terminal, "close")).toEqual([0, null]);
    expect(screen).toContain("a: root");
    expect(screen).not.toContain("pass$word");
  });
});

describe("a password", () => {
  const byPassword = (ssh, env) => {
    use({ user: "asked", identityFile: undefined, password: { fromEnv: "LOGIN" }, ...ssh });
    return whoami({ env });
  };

  beforeAll(() => lab.sh("a", "echo PasswordAuthentication yes >/etc/ssh/sshd_config.d/0.conf; systemctl restart ssh"));

  test("logs in, and serves for sudo too", async () => {
    // This host's sudo lectures on standard error every time.
    expect(await byPassword({}, { LOGIN: password })).toEqual({
      ...asRoot,
      stderr: expect.not.stringContaining("pass$word"),
    });
  });

  test("that is wrong gives one error, which does not show it", async () => {
    const { status, stderr } = await byPassword({}, { LOGIN: "wrong-secret" });
    expect([status, stderr]).toEqual([1, expect.stringContaining("the login was refused")]);
    expect(stderr).not.toContain("wrong-secret");
  });

  test("is not offered to a jump host of the user's ssh_config", async () => {
    writeFileSync(
      join(lab.folder, "via-a"),
      `UserKnownHostsFile /dev/null\nStrictHostKeyChecking no\nHost ${lab.address("b")}\n  ProxyJump asked@${lab.address("a")}\n`,
    );
    use({ user: "asked", identityFile: undefined, password: { fromEnv: "LOGIN" }, configFile: "./via-a" }, ["b"]);
    expect((await whoami({ env: { LOGIN: password } })).stderr).toContain(
      `asked@${lab.address("a")}: Permission denied`,
    );
  });
});

describe("host keys", () => {
  const known = (name, as = lab.address(name)) => `${as} ${lab.hostKey(name)}\n`;

  test("one in the file is the only one that counts", async () => {
    const pin = (name) => {
      const hosts = [{ address: lab.address("a"), hostKey: `${lab.hostKey(name)} root@somewhere` }];
      const ssh = { user: "free", identityFile: key.path, knownHostsFile: "known_hosts", configFile: "/dev/null" };
      lab.write({ controlPlanes: [], control: { hosts }, spec: { ssh } });
    };
    pin("a");
    writeFileSync(lab.knownHostsFile, known("b", lab.address("a")));
    expect(await whoami()).toEqual(asRoot);
    pin("b");
    writeFileSync(lab.knownHostsFile, known("a"));
    for (const command of [["plan"], ["replace", lab.address("a")]])
      expect(await keeladm.attempt(...command)).toMatchObject({
        status: 4,
        stderr: expect.stringContaining("differs from its hostKey"),
      });
  });

  test("a new one is accepted and kept, unless checking is strict", async () => {
    use({ user: "free", hostKeys: "strict" });
    expect(await keeladm.attempt("plan")).toMatchObject({ status: 4, stderr: expect.stringContaining("is not known") });
    use({ user: "free" });
    expect(await whoami()).toEqual(asRoot);
    expect(readFileSync(lab.knownHostsFile, "utf8")).toContain(lab.hostKey("a"));
  });

  test("a changed one is refused, even where ssh_config turns the check off", async () => {
    writeFileSync(lab.knownHostsFile, known("b", lab.address("a")));
    writeFileSync(join(lab.folder, "lax"), "StrictHostKeyChecking no\n");
    use({ user: "free", configFile: "lax" });
    expect(await keeladm.attempt("apply")).toMatchObject({
      status: 4,
      stderr: expect.stringContaining(`the host key of ${lab.address("a")} differs`),
    });
  });

  test("only ed25519 need be known when the servers also offer ECDSA, through a jump host too", async () => {
    writeFileSync(lab.knownHostsFile, known("jump") + known("a", `[${lab.address("a")}]:2222`));
    use({ user: "free", port: 2222, hostKeys: "strict", jumpHost: `same@${lab.address("jump")}` });
    expect(await whoami()).toEqual(asRoot);
  });

  test("a jump host's that a provider knows is the only one that will do", async () => {
    writeFileSync(lab.knownHostsFile, known("jump"));
    const connections = new Connections({ directory: lab.folder, signal: never });
    onTestFinished(() => connections.close());
    const files = { identityFile: key.path, knownHostsFile: "known_hosts", configFile: "/dev/null" };
    const through = (keyOf) => {
      const jumpHost = { address: lab.address("jump"), user: "same", hostKey: lab.hostKey(keyOf) };
      return connections.host({ address: lab.address("a"), ssh: { ...files, user: "free", jumpHost } });
    };
    await expect(through("b")).rejects.toThrow(`the host key of ${lab.address("jump")} differs`);
    expect(await run(await through("jump"), ["id", "-un"])).toBe("root\n");
  });

  test("the jump host's is checked too", async () => {
    writeFileSync(lab.knownHostsFile, known("b", lab.address("jump")));
    use({ user: "free", jumpHost: `same@${lab.address("jump")}` });
    expect((await whoami()).stderr).toContain(`the host key of ${lab.address("jump")} differs`);
  });
});

describe("logging in", () => {
  test("hosts share one login to their jump host, which ends with the run and still says why a host is away", async () => {
    const connections = new Connections({ directory: "/", signal: never });
    const files = { identityFile: lab.identityFile, knownHostsFile: lab.knownHostsFile, configFile: "/dev/null" };
    const jumpHost = { address: lab.address("jump"), user: "same", identityFile: key.path };
    const reach = (name, port) =>
      connections.host({ address: lab.address(name), ssh: { ...files, user: "root", port, jumpHost } });
    const logins = () => lab.sh("jump", "pgrep -cu same sshd || true");
    await expect.poll(logins, { timeout: 10_000 }).toBe("0");
    for (const name of ["a", "b"]) await reach(name, 22);
    expect(await logins()).toBe("1");
    await expect(reach("a", 9)).rejects.toThrow("Connection refused");
    await connections.close();
    await expect.poll(logins, { timeout: 10_000 }).toBe("0");
  });

  test("through a jump host with a key of its own, no shell, and an empty agent", async () => {
    use({ user: "free", jumpHost: { address: `gate@${lab.address("jump")}`, identityFile: jumpKey.path } });
    expect(await whoami()).toEqual(asRoot);
    use({ user: "free", jumpHost: `gate@${lab.address("jump")}` });
    expect((await whoami()).stderr).toContain(`gate@${lab.address("jump")}: Permission denied`);
  });

  test("by an alias in ~/.ssh/config, whatever else that asks for", async () => {
    const home = join(lab.folder, "home");
    mkdirSync(join(home, ".ssh"), { recursive: true });
    const config = `Host db\n HostName ${lab.address("a")}\n Port 2222\n User free\n IdentityFile "${key.path.replace("%", "%%")}"\n ProxyJump bastion
 RequestTTY force\n RemoteCommand sleep 1000\n ControlMaster auto\n ControlPersist 1h\n ControlPath ~/.ssh/socket-%C\n LogLevel QUIET
Host bastion\n HostName ${lab.address("jump")}\n User gate\n IdentityFile ${jumpKey.path}\n StrictHostKeyChecking accept-new\n`;
    writeFileSync(join(home, ".ssh/config"), config, { mode: 0o600 });
    lab.write({ controlPlanes: [], control: { hosts: ["db"] }, spec: { ssh: {} } });
    // OpenSSH goes by the password file, not by $HOME, so this run is shown another folder there.
    const inHome = 'cd "$1" && mkdir -p "$2/.ssh" && mount --bind .ssh "$2/.ssh" && shift 2 && exec "$@"';
    const args = [
      "--mount",
      "sh",
      "-c",
      inHome,
      "-",
      home,
      userInfo().homedir,
      process.execPath,
      cliPath,
      "exec",
      "-f",
      lab.file,
      "--",
      "id",
      "-un",
    ];
    expect(await start("unshare", args).done).toEqual(asRoot);
    expect(existsSync(join(home, ".ssh/known_hosts"))).toBe(true);
  });

  test("with a key that only the agent holds", async () => {
    const env = { SSH_AUTH_SOCK: join(lab.folder, "agent") };
    const agent = start("ssh-agent", ["-D", "-a", env.SSH_AUTH_SOCK]);
    await expect.poll(() => existsSync(env.SSH_AUTH_SOCK)).toBe(true);
    execFileSync("ssh-add", ["-q", key.path], { env: { ...process.env, ...env } });
    use({ user: "free", identityFile: undefined });
    const results = [await whoami({ env }), await whoami()];
    agent.child.kill();
    expect(results).toMatchObject([asRoot, { status: 1, stderr: expect.stringContaining("the login was refused") }]);
  });

  test("to an IPv6 address, on another port", async () => {
    await lab.sh("a", "ip address replace fd6b:6565::10/64 dev eth0 nodad");
    await lab.sh("jump", "ip address replace fd6b:6565::1/64 dev eth0 nodad");
    const ssh = {
      identityFile: key.path,
      knownHostsFile: "known_hosts",
      configFile: "/dev/null",
      jumpHost: `same@${lab.address("jump")}`,
    };
    lab.write({ controlPlanes: [], control: { hosts: ["free@[fd6b:6565::10]:2222"] }, spec: { ssh } });
    expect(await whoami()).toEqual(asRoot);
  });

  test("as a user whose shell prints a greeting and sets a proxy", async () => {
    await addUser(lab, "a", "chatty", key, "NOPASSWD:SETENV: ALL");
    await lab.sh("a", "cat >~chatty/.bashrc", 'printf "Welcome!"\nexport HTTPS_PROXY=http://proxy.invalid\n');
    use({ user: "chatty" });
    expect(await keeladm.attempt("exec", "--", "sh", "-c", 'id -un; echo -n "$HTTPS_PROXY"')).toEqual(asRoot);
  });

  test("once for a whole run", async () => {
    const logins = async () =>
      Number(
        await lab.sh("a", "journalctl --sync; journalctl --unit ssh | grep -c 'Accepted publickey for free' || true"),
      );
    use({ user: "free" });
    const earlier = await logins();
    await keeladm.ok("plan");
    await expect.poll(logins).toBe(earlier + 1);
  });
});

test("over a slow link, sessions are opened ahead, and sudo's password stays apart from a command's input", async () => {
  writeFileSync(join(lab.folder, "secret"), password);
  const login = { user: "asked", identityFile: key.path, sudoPassword: { fromFile: "./secret" } };
  const ssh = { ...(await slowLink(lab, ["a"], 100)), ...login };
  const connections = new Connections({ directory: lab.folder, signal: never });
  onTestFinished(() => connections.close());
  const host = await connections.host({ address: lab.address("a"), ssh });
  const waiting = () => lab.sh("a", "pgrep --count --uid asked --full 'read -r -d' || true");
  await expect.poll(waiting).toBe("3");
  for (const input of ["one", "two", "three", "four"])
    expect(await run(host, ["sh", "-c", "id -un; cat"], { input })).toBe(`root\n${input}`);
  await connections.close();
  await expect.poll(waiting).toBe("0");
});

describe("ending", () => {
  test.each([
    ["SIGINT", 130],
    ["SIGKILL", null],
  ])("by %s leaves no ssh behind", async (signal, status) => {
    use({ user: "free", jumpHost: `same@${lab.address("jump")}` });
    // After SIGKILL, a remote command ends only when it next finds that nobody reads its output.
    const command =
      signal === "SIGINT" ? "echo started; sleep 600" : "for _ in $(seq 600); do echo started; sleep 1; done";
    const running = keeladm.launch(["exec", "--", "sh", "-c", command]);
    await running.printed(/started/);
    const processes = sshProcesses(running.child.pid);
    expect(processes).toHaveLength(3);
    running.child.kill(signal);
    expect((await running.done).status).toBe(status);
    await expect.poll(() => stillRunning(processes), { timeout: 60_000 }).toEqual([]);
  });
});

describe("preflight", () => {
  const stamped = () =>
    Promise.all(["a", "b", "c"].map((name) => lab.sh(name, "ls -d /var/lib/keeladm /etc/keeladm 2>/dev/null || true")));

  test("a plan for fresh hosts changes nothing, and --check says that there is work", async () => {
    await lab.sh("c", "hostname NUC-1");
    lab.write({ controlPlanes: ["a"], workers: ["b", "c"] });
    const { status, stdout } = await keeladm.attempt("plan", "--check", "-o", "json");
    expect(status).toBe(3);
    expect(JSON.parse(stdout).actions).toEqual(
      expect.arrayContaining([expect.objectContaining({ kind: "join-node", node: "nuc-1" })]),
    );
    expect(await stamped()).toEqual(["", "", ""]);
  });

  test("one machine under two addresses is found out", async () => {
    lab.write({
      controlPlanes: [],
      control: { hosts: [lab.address("a"), `${lab.address("a")}:2222`, lab.address("b")] },
    });
    expect(await keeladm.attempt("apply")).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("they are one machine"),
    });
  });

  test("every problem on every host is reported at once, before any change", async () => {
    await lab.sh("a", "hostname ubuntu; systemd-run --quiet busybox httpd -f -p 6443");
    // A container cannot have a wall clock of its own, so its `date` is set back.
    await lab.sh(
      "b",
      "hostname Ubuntu; install /dev/stdin /usr/local/bin/date",
      '#!/bin/sh\nexec /usr/bin/date -d "10 min ago" "$@"\n',
    );
    await lab.sh("c", "hostname ubuntu");
    lab.write({
      controlPlanes: ["a"],
      workers: ["b", "c"],
      worker: { hosts: [lab.address("b"), lab.address("c"), `${lab.address("jump")}:2200`] },
    });
    const { status, stderr } = await keeladm.attempt("apply");
    expect(status).toBe(1);
    expect(stderr).toContain(`${["a", "b", "c"].map(lab.address).join(", ")} would all be the node ubuntu`);
    expect(stderr).toMatch(new RegExp(`${lab.address("b")}.*its clock is 10 min behind`));
    expect(stderr).toContain("another program listens on port 6443");
    expect(stderr).toMatch(/:2200: .*Connection refused/);
    expect(await stamped()).toEqual(["", "", ""]);
  });
});
