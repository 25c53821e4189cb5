import type { Readable } from "node:stream";
import type { XmlElement } from "@rgrove/parse-xml";
import { KeeladmError } from "../../errors.ts";
import { S3Connection, type BucketAccess, type S3Request } from "./connection.ts";
import { childrenOf, escaped, textOf } from "./xml.ts";

export interface StoredObject {
  readonly key: string;
  readonly bytes: number;
}

/** A multipart upload that has been neither completed nor aborted. Its parts take up room, and no listing of objects shows them. */
export interface Upload {
  readonly key: string;
  readonly id: string;
}

/** S3 takes 10,000 parts, which is then ten times the largest store that etcd recommends. */
const partBytes = 8 * 1024 * 1024;

/** As much of S3 as backups need. */
export class Bucket {
  readonly #access: BucketAccess;
  readonly #connection: S3Connection;

  constructor(access: BucketAccess, signal: AbortSignal) {
    this.#access = access;
    this.#connection = new S3Connection(access, signal);
  }

  /** How far the store's clock is ahead of this machine's. It is known once the store has answered. */
  get clockOffset(): number {
    return this.#connection.clockOffset;
  }

  async list(prefix: string): Promise<StoredObject[]> {
    const call = { what: "list the objects", query: { "list-type": "2", prefix } };
    const found = await this.#pages(call, "ListBucketResult", "Contents", {
      "continuation-token": "NextContinuationToken",
    });
    return found.map((each) => ({ key: textOf(each, "Key"), bytes: Number(textOf(each, "Size")) }));
  }

  read(key: string): Promise<Readable> {
    return this.#connection.open({ what: `read ${key}`, key, idleSeconds: 120 });
  }

  /** The object appears only if `content` ends without an error. One part is in memory at a time. Returns its size. */
  async write(key: string, content: AsyncIterable<Uint8Array>): Promise<number> {
    const call = { what: `write ${key}`, method: "POST", key };
    const begun = await this.#connection.xml({ ...call, query: { uploads: "" } }, "InitiateMultipartUploadResult");
    const uploadId = textOf(begun, "UploadId");
    try {
      const parts: string[] = [];
      let bytes = 0;
      for await (const body of inParts(content)) {
        const partNumber = `${parts.length + 1}`;
        const part = { ...call, method: "PUT", query: { partNumber, uploadId }, body, idleSeconds: 300 };
        const { etag = "" } = (await this.#connection.open(part)).resume().headers;
        parts.push(`<Part><PartNumber>${partNumber}</PartNumber><ETag>${escaped(etag)}</ETag></Part>`);
        bytes += body.length;
      }
      const body = `<CompleteMultipartUpload>${parts.join("")}</CompleteMultipartUpload>`;
      const last = { ...call, query: { uploadId }, body, idleSeconds: 300 };
      await this.#connection.xml(last, "CompleteMultipartUploadResult");
      return bytes;
    } catch (error) {
      // On a connection of its own, since the failure may be that this one was told to stop.
      await new Bucket(this.#access, AbortSignal.timeout(10_000)).abort({ key, id: uploadId }).catch(() => {});
      throw error;
    }
  }

  async delete(key: string): Promise<void> {
    (await this.#connection.open({ what: `delete ${key}`, method: "DELETE", key })).resume();
  }

  async uploads(prefix: string): Promise<Upload[]> {
    const call = { what: "list the unfinished uploads", query: { uploads: "", prefix } };
    const found = await this.#pages(call, "ListMultipartUploadsResult", "Upload", {
      "key-marker": "NextKeyMarker",
      "upload-id-marker": "NextUploadIdMarker",
    });
    return found.map((each) => ({ key: textOf(each, "Key"), id: textOf(each, "UploadId") }));
  }

  /** When each of its parts arrived, by the store's clock. */
  async partTimes({ key, id }: Upload): Promise<number[]> {
    const call = { what: `list the parts of ${key}`, key, query: { uploadId: id } };
    const found = await this.#pages(call, "ListPartsResult", "Part", { "part-number-marker": "NextPartNumberMarker" });
    return found.map((each) => Date.parse(textOf(each, "LastModified")));
  }

  async abort({ key, id }: Upload): Promise<void> {
    const call = { what: `abort the upload of ${key}`, method: "DELETE", key, query: { uploadId: id } };
    (await this.#connection.open(call)).resume();
  }

  /** `markers` names, for each parameter that asks for the next page, the element that gives its value. */
  async #pages(call: S3Request, root: string, item: string, markers: Record<string, string>): Promise<XmlElement[]> {
    const items: XmlElement[] = [];
    for (let next = {}; ;) {
      const page = await this.#connection.xml({ ...call, query: { ...call.query, ...next } }, root);
      items.push(...childrenOf(page, item));
      if (textOf(page, "IsTruncated") !== "true") return items;
      const asked = JSON.stringify(next);
      next = Object.fromEntries(Object.entries(markers).map(([name, element]) => [name, textOf(page, element)]));
      if (JSON.stringify(next) === asked) throw new KeeladmError(`cannot ${call.what}: the store repeats one page`);
    }
  }
}

/** All but the last have one size, which some stores insist on. Each is overwritten by the next. */
async function* inParts(content: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  const part = Buffer.allocUnsafe(partBytes);
  let used = 0;
  for await (let chunk of content) {
    while (chunk.length > 0) {
      if (used === partBytes) {
        yield part;
        used = 0;
      }
      const count = Math.min(chunk.length, partBytes - used);
      part.set(chunk.subarray(0, count), used);
      [used, chunk] = [used + count, chunk.subarray(count)];
    }
  }
  yield part.subarray(0, used);
}
