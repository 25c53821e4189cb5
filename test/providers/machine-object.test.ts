import { expect, test } from "vitest";
import { machineAddress, machineKubeconfig } from "../../src/index.ts";
import { inFreshFolder } from "../cli/program.ts";

const { put, keeladm } = inFreshFolder();
const addresses = [
  { type: "Hostname", address: "m.invalid" },
  { type: "InternalIP", address: "127.0.0.2" },
  { type: "ExternalIP", address: "127.0.0.3" },
];
const machine = (annotation, status = { addresses }) => ({
  kind: "Machine",
  metadata: { name: "m", annotations: { "openstack-ip-address": annotation } },
  status,
});

test("the annotation goes first, then an external address, and an empty one does not count", () => {
  expect(machineAddress(machine("127.0.0.1"))).toBe("127.0.0.1");
  expect(machineAddress(machine(" "))).toBe("127.0.0.3");
  expect(machineAddress(machine("", { addresses: addresses.slice(0, 2) }))).toBe("127.0.0.2");
});

test("no address, a flag in its place, and a user that is none are errors with their causes", async () => {
  expect(() => machineAddress(machine("", {}))).toThrow('the Machine "m" has no address yet');
  expect(() => machineAddress(machine("-oProxyCommand=id"))).toThrow("which is not one");
  expect(() => machineAddress({ kind: "MachineSet" })).toThrow("this is not a Machine: check its kind");
  await expect(machineKubeconfig(machine("127.0.0.1"))).rejects.toThrow("has no sshUserName");
  const spec = { providerSpec: { value: { sshUserName: "-oX" } } };
  await expect(machineKubeconfig({ ...machine("127.0.0.1"), spec })).rejects.toThrow("the Machine's user");
});

test("a program's own provider reads its Machines", () => {
  const providers = { metal: { readMachine: ({ metadata }) => ({ address: `${metadata.name}.invalid` }) } };
  expect(machineAddress(machine("127.0.0.1"), { provider: "metal", providers })).toBe("m.invalid");
  expect(() => machineAddress(machine(""), { provider: "aws", providers })).toThrow("there is openstack, metal");
});

test("machine ip reads a file or standard input", () => {
  put("m.yaml", "\uFEFFkind: Machine\r\nstatus:\r\n  addresses:\r\n  - {type: InternalIP, address: 127.0.0.2}\r\n");
  expect(keeladm("machine ip m.yaml")).toMatchObject({ status: 0, stdout: "127.0.0.2\n" });
  expect(keeladm("machine ip -", JSON.stringify(machine("", {})))).toMatchObject({ status: 1, stdout: "" });
});
