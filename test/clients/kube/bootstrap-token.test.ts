import { describe, expect, test } from "vitest";
import { withBootstrapToken } from "../../../src/clients/kube/bootstrap-token.ts";
import { ConnectionError } from "../../../src/clients/ssh/errors.ts";
import { KeeladmError } from "../../../src/errors.ts";
import { clientOf } from "./scripted-server.ts";

describe.runIf(process.platform === "linux")("a join's token", () => {
  test.each([
    ["is deleted after a join", undefined, ["PATCH", "DELETE"]],
    ["is deleted after a join that failed", new KeeladmError("kubeadm join failed"), ["PATCH", "DELETE"]],
    ["is left to a join that runs on unseen", new ConnectionError("network", "it was lost"), ["PATCH"]],
  ])("%s", async (_, failure, methods) => {
    const { client, requests } = await clientOf([200, {}], [200, {}]);
    const join = () => (failure ? Promise.reject(failure) : Promise.resolve());
    expect(await withBootstrapToken(client, Date.now(), join).catch((error) => error)).toBe(failure);
    expect(requests.map((request) => request.split(" ")[0])).toEqual(methods);
  });
});
