import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { parseImageName } from "../../src/artifacts/image-name.ts";
import { readRegistries } from "../../src/artifacts/registry-access.ts";
import { pullImage } from "../../src/artifacts/registry.ts";
import { sha256 } from "../../src/clients/host/files.ts";
import { newDownloader, serve } from "./server.ts";

const digestOf = (text) => `sha256:${sha256(text)}`;
const pinned = digestOf("");

test.each([
  ["busybox", "docker.io/library/busybox:latest"],
  ["grafana/agent:v1", "docker.io/grafana/agent:v1"],
  ["index.docker.io/node:22", "docker.io/library/node:22"],
  ["localhost/app", "localhost/app:latest"],
  ["registry:5000/a/b:1", "registry:5000/a/b:1"],
  ["[2001:db8::1]:5000/a", "[2001:db8::1]:5000/a:latest"],
  [`quay.io/cilium/cilium:v1@${pinned}`, `quay.io/cilium/cilium@${pinned}`],
])("containerd knows %s as %s", (text, full) => {
  expect(parseImageName(text).full).toBe(full);
});

test.each(["", "Upper", "a b", "https://quay.io/a", "a/../b", "a:", "a@sha256:00", "-a"])(
  "%j names no image",
  (text) => {
    expect(() => parseImageName(text)).toThrow("is not the name of an image");
  },
);

describe("a pull", () => {
  const contents = new Map();
  const store = (text, more = {}) => {
    contents.set(digestOf(text), text);
    return { digest: digestOf(text), size: text.length, ...more };
  };
  const build = (architecture) => {
    const [config, layer] = [
      store(JSON.stringify({ os: "linux", architecture })),
      store(`a layer for ${architecture}`),
    ];
    return store(JSON.stringify({ config, layers: [layer, layer] }), { platform: { os: "linux", architecture } });
  };
  const laterVariant = store("a manifest for arm64/v9", {
    platform: { os: "linux", architecture: "arm64", variant: "v9" },
  });
  const index = store(JSON.stringify({ manifests: [build("amd64"), laterVariant, build("arm64")] }));

  /** As registries on the internet do, it takes each token once and sends blobs to another host. */
  async function registry() {
    const storage = await serve(({ url }, response) => response.end(contents.get(url.slice(1))));
    const valid = new Set();
    const { url, asked } = await serve(({ url: path, headers }, response, number) => {
      if (path.startsWith("/token")) {
        valid.add(`Bearer t${number}`);
        return response.end(JSON.stringify({ access_token: `t${number}` }));
      }
      if (!valid.delete(headers.authorization))
        return response
          .writeHead(401, { "www-authenticate": `Bearer realm="${url}/token",service="the registry"` })
          .end();
      const [kind, reference] = path.split("/").slice(-2);
      if (kind === "blobs") return response.writeHead(307, { location: `${storage.url}/${reference}` }).end();
      return response.end(contents.get(reference) ?? contents.get(index.digest));
    });
    const registries = [{ host: "example.com", url, login: "bG9naW4=" }];
    const pull = (name, architecture) =>
      pullImage(newDownloader(), `example.com/team/${name}`, { architecture, registries });
    return { pull, asked, storage };
  }

  test("takes one architecture's layers, keeps the index, and gives the login to the token server alone", async () => {
    const { pull, asked, storage } = await registry();
    const archive = await pull("app:1", "arm64");
    const read = (member) => execFileSync("tar", ["-xOf", archive, member], { encoding: "utf8" });
    expect(JSON.parse(read("index.json")).manifests).toMatchObject([
      { digest: index.digest, annotations: { "io.containerd.image.name": "example.com/team/app:1" } },
    ]);
    expect(read("blobs").match(/a layer for \w+?64/g)).toEqual(["a layer for arm64"]);
    const withLogin = asked.filter(({ headers }) => headers.authorization === "Basic bG9naW4=").map(({ url }) => url);
    expect(new Set(withLogin)).toEqual(new Set(["/token?service=the+registry&scope=repository%3Ateam%2Fapp%3Apull"]));
    expect(storage.asked.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
  });

  test.each([
    ["/v2/hub", "/v2/hub", []],
    ["/hub", "/v2/hub", []],
    ["/hub", "/hub/v2", ["/v2/hub/team/app/manifests/1"]],
    ["/hub/v2", "/hub/v2", []],
    ["/v2", "/v2", []],
  ])("from a mirror at %s finds its API at %s", async (path, root, misses) => {
    const { url, asked } = await serve((request, response) => {
      if (!request.url.startsWith(`${root}/team/app/`)) return response.writeHead(404).end();
      return response.end(contents.get(request.url.split("/").at(-1)) ?? contents.get(index.digest));
    });
    const registries = await readRegistries({ artifacts: { registries: [{ host: "example.com", url: url + path }] } });
    await pullImage(newDownloader(), "example.com/team/app:1", { architecture: "amd64", registries });
    expect(asked.map((request) => request.url).filter((each) => !each.startsWith(`${root}/team/app/`))).toEqual(misses);
  });

  test.each([
    ["app:1", "s390x", "has no build for linux/s390x"],
    [`app@${build("amd64").digest}`, "arm64", "has no build for linux/arm64"],
    [`app@${pinned}`, "amd64", "does not match its digest"],
  ])("of %s for %s is refused", async (name, architecture, message) => {
    await expect((await registry()).pull(name, architecture)).rejects.toThrow(message);
  });
});
