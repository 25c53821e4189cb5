import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { keeladmWith, kubectlFor } from "./cli.ts";
import { startHosting } from "./hosting.ts";
import { Lab } from "./lab.ts";
import { startPodLoad } from "./pod-load.ts";

/** The roles as docs/hosted.md gives them, so that the manual is what is tested. */
const documentedRoles = () =>
  /```yaml\n(apiVersion: rbac[^`]*)```/.exec(readFileSync("docs/hosted.md", "utf8"))[1].replaceAll("team-a", "lab");

/** A hosted cluster from a file, made by one who may work only in its namespace. `hosting` is the cluster that it is in. */
export class Tenant {
  hosting;
  kubectl;

  constructor(name, version?) {
    this.lab = new Lab(name, version);
    this.keeladm = this.lab.keeladm;
    this.limited = join(this.lab.folder, "limited.kubeconfig");
  }

  /** Starts the hosting cluster and the worker's host. The tenant has no permissions yet. */
  async start(spec = {}) {
    this.hosting = await startHosting();
    await this.lab.boot("w1");
    await this.lab.openWayTo(this.hosting.gateway);
    await this.prepare(spec);
    await this.hosting.kubectl.ok("create", "namespace", "lab");
    await this.inHosting("create", "serviceaccount", "deployer");
    const config = parse(readFileSync(this.hosting.kubeconfig, "utf8"));
    config.users[0].user = { token: await this.inHosting("create", "token", "deployer") };
    writeFileSync(this.limited, stringify(config));
  }

  /** Gives the hosting cluster the images that a file with this `spec` needs. */
  async prepare(spec) {
    this.write({ hosted: { kubeconfig: this.hosting.kubeconfig }, spec });
    await this.hosting.prepare(this.lab.file);
  }

  async grant() {
    const { status, stderr } = await this.hosting.kubectl.pipe(documentedRoles(), "apply", "-f", "-");
    assert.deepEqual([status, stderr], [0, ""]);
  }

  /** All the way to a running cluster with the word "first". Returns the load on its worker. */
  async create(spec = {}) {
    await this.start(spec);
    await this.grant();
    await this.apply({ spec });
    await this.signIn();
    await this.setWord("first");
    return this.startLoad();
  }

  write({ hosted = {}, expose = {}, workers = ["w1"], files = [], spec = {} } = {}) {
    const control = { ...this.hosting.hosted({ kubeconfig: this.limited, ...hosted }), files };
    const api = this.hosting.api("lab", expose);
    this.lab.write({ control, workers, spec: { artifacts: { from: "packages" }, api, ...spec } });
  }

  async apply(file) {
    this.write(file);
    await this.keeladm.ok("apply", "--yes");
  }

  async signIn() {
    this.kubectl = await kubectlFor(this.keeladm);
  }

  startLoad = () => startPodLoad(this.lab, this.kubectl, "w1");
  inHosting = (...args) => this.hosting.kubectl.ok("--namespace=lab", ...args);

  expectSettled = async () => {
    const { actions, warnings } = await this.keeladm.json("plan");
    assert.deepEqual({ actions, warnings }, { actions: [], warnings: [] });
  };

  /** The word is in a Secret, and tells one state of the data from another. */
  word = async () => atob((await this.kubectl.json("get", "secret", "vault")).data.word);
  setWord = (word) =>
    this.kubectl.apply({ apiVersion: "v1", kind: "Secret", metadata: { name: "vault" }, stringData: { word } });

  /** Each write of that Secret, as etcd's log has it on disk. */
  storedWords = () =>
    this.hosting.lab.sh(
      "worker-1",
      "cat /var/lib/keeladm-volumes/*/etcd-*/member/wal/*.wal | tr -cd '[:print:]' | grep -o 'secrets/default/vault.\\{0,200\\}'",
    );

  /** The names of all that its namespace holds. */
  everything = () =>
    this.inHosting(
      "get",
      "all,secrets,configmaps,pvc,tlsroutes,leases,pdb,networkpolicies,roles,rolebindings,serviceaccounts",
      "-o",
      "name",
    );

  async close() {
    await this.lab.close();
    await keeladmWith(["--name", "dev"]).ok("down");
  }
}
