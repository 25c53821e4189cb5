import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseCluster, render } from "../../src/index.ts";
import { forAnyVersion } from "../spec/files.ts";
import { start } from "./support/cli.ts";
import { condaProgram } from "./support/conda.ts";
import { packages, scratchFolder, version as newest } from "./support/machine.ts";

// Before 1.28 there is no `config validate`, and an unknown field is only a warning.
test.each([
  ["1.17.5", "migrate --old-config"],
  ["1.22.4", "migrate --old-config"],
  ["1.30.3", "validate --config"],
  [newest, "validate --config"],
])("kubeadm %s knows every field and flag that is rendered for it", async (version, check) => {
  const program =
    version === newest
      ? join((await packages()).programs, "kubeadm")
      : await condaProgram("kubernetes-node", version, "kubeadm");
  const cwd = scratchFolder();
  const kubeadm = (...args) => start("unshare", ["--net", program, ...args], { cwd }).done;
  const verdictOn = async (text) => {
    writeFileSync(join(cwd, "kubeadm.yaml"), text);
    const { status, stderr } = await kubeadm("config", ...check.split(" "), "kubeadm.yaml");
    return status === 0 && !/unknown (field|configuration)|error unmarshaling/.test(stderr) ? "accepted" : stderr;
  };
  const { nodes } = render(parseCluster(forAnyVersion.replace(newest, version)));
  for (const { files, command } of nodes) {
    expect(await verdictOn(files["kubeadm.yaml"])).toBe("accepted");
    expect(await kubeadm(...command.slice(1), "--help")).toMatchObject({ status: 0 });
  }
  expect(await verdictOn(`${nodes[0]?.files["kubeadm.yaml"]}planted: 1\n`)).toContain("planted");
});
