import { expect, test } from "vitest";
import { parseCluster } from "../../src/spec/load.ts";
import { renderTemplate } from "../../src/spec/template.ts";

const render = (name: string, hosts: string[]) =>
  renderTemplate({ name, version: "1.34.3", pools: [{ name: "control", role: "control-plane", hosts }] });

test.each(["prod", "007", "null", "1e3"])("the name %s and its hosts are read back", (name) => {
  const cluster = parseCluster(render(name, ["[2001:db8::1]:22", "me@a", "null"]));
  expect(cluster.name).toBe(name);
  expect(cluster.pools[0]?.hosts?.map(({ address }) => address)).toEqual(["2001:db8::1", "a", "null"]);
});

test("the cluster's name is explained, and not a pool's", () => {
  expect(render("prod", ["a"]).match(/# Hosts are stamped.*\n.*/g)).toEqual([expect.stringMatching(/name: prod$/)]);
});

test("the ssh example works once its comment marks are removed", () => {
  const text = render("prod", ["a"]).replace(/# (?=ssh:| {2})/g, "");
  expect(parseCluster(text).ssh).toEqual({
    user: "ubuntu",
    identityFile: "~/.ssh/id_ed25519",
    jumpHost: { user: "ops", address: "bastion.example.com" },
  });
});
