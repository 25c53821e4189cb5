import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { afterEach, expect, test, vi } from "vitest";
import { EtcdClient, snapshotTrailerBytes } from "../../src/clients/etcd/client.ts";
import { HttpClient } from "../../src/clients/http.ts";

afterEach(() => void vi.restoreAllMocks());

function snapshotFrom(open) {
  vi.spyOn(HttpClient.prototype, "open").mockImplementation(open);
  const close = vi.spyOn(HttpClient.prototype, "close");
  return { close, snapshot: new EtcdClient(vi.fn(), {}, 1).snapshot({ address: "192.0.2.1" }) };
}

const answer =
  (...lines) =>
  async () =>
    Readable.from(lines.map((line) => `${JSON.stringify(line)}\n`));
const parts = answer({ result: { blob: btoa("ab"), remaining_bytes: "1" } }, { result: { blob: btoa("c") } });

test("a snapshot's size is known before its content is read", async () => {
  const { close, snapshot } = snapshotFrom(parts);
  const { size, content } = await snapshot;
  expect([size, close.mock.calls.length]).toEqual([3 + snapshotTrailerBytes, 0]);
  expect([await text(content), close.mock.calls.length]).toEqual(["abc", 1]);
});

test("a reader that leaves early closes the connection", async () => {
  const { close, snapshot } = snapshotFrom(parts);
  const { content } = await snapshot;
  await content.next();
  await content.return();
  expect(close).toHaveBeenCalledOnce();
});

test.each([
  ["refused", () => Promise.reject(new Error("refused"))],
  ["broke off", answer({ error: "no leader" })],
])("so does a snapshot that fails at its start: %s", async (message, open) => {
  const { close, snapshot } = snapshotFrom(open);
  await expect(snapshot).rejects.toThrow(message);
  expect(close).toHaveBeenCalledOnce();
});
