import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer as createSecureServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { dialFrom } from "../../../src/clients/host/tunnel.ts";
import { HttpClient } from "../../../src/clients/http.ts";
import { newAuthority } from "./pki.ts";
import { clientOf } from "./scripted-server.ts";

describe.runIf(process.platform === "linux")("the API client", () => {
  test("reads every page of a list", async () => {
    const page = (items, next) => [200, { metadata: { resourceVersion: "7", continue: next }, items }];
    const { client, requests } = await clientOf(page([1, 2], "a&b"), page([3]));
    expect(await client.list("/things", (item) => item * 10)).toEqual({ items: [10, 20, 30], resourceVersion: "7" });
    expect(requests[1]).toContain("continue=a%26b");
  });

  test("tries again only where that can help", async () => {
    const { client, requests } = await clientOf(
      [503, {}],
      [500, { message: "etcdserver: leader changed" }],
      [403, { message: "no rights" }],
    );
    await expect(client.get("/thing")).rejects.toThrow("answered 403 to GET /thing: no rights");
    expect(requests).toHaveLength(3);
  });

  test("makes a change anew when the object changed in between", async () => {
    const object = (resourceVersion, count) => [200, { metadata: { resourceVersion }, count }];
    const { client, requests } = await clientOf(object("1", 1), [409, {}], object("2", 5), [200, {}]);
    await client.update("/thing", ({ count }) => ({ spec: { count: count + 1 } }));
    expect(requests.at(-1)).toBe('PATCH /thing {"spec":{"count":6},"metadata":{"resourceVersion":"2"}}');
  });

  test("keeps a connection while its server does, and no longer", async () => {
    const folder = mkdtempSync(join(tmpdir(), "keeladm-client-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const authority = newAuthority(folder);
    const server = createSecureServer(authority.issue("api", "/CN=api", ["api"]), (_, response) => response.end("ok"));
    await once(server.listen(0, "127.0.0.1"), "listening");
    const tunnels = [];
    const dial = async () =>
      tunnels[tunnels.push(await dialFrom(thisMachine(), "127.0.0.1", server.address().port)) - 1];
    const http = new HttpClient("the server", dial, { ca: authority.cert, servername: "api" });
    onTestFinished(() => void (http.close(), server.close()));

    await http.text({ path: "/" });
    await http.text({ path: "/" });
    expect(tunnels).toHaveLength(1);
    server.closeAllConnections();
    await expect.poll(() => tunnels[0].destroyed, { timeout: 10_000 }).toBe(true);
    expect(await http.text({ path: "/" })).toBe("ok");
  });

  test("says why a server cannot be reached", async () => {
    const { http, server } = await clientOf();
    await once(server.close(), "close");
    await expect(http.text({ path: "/" })).rejects.toThrow(
      /the server did not answer: cannot reach 127.0.0.1 port \d+/,
    );
  });
});
