import { randomUUID } from "node:crypto";
import type { Operation } from "./json-patch.ts";

const [longCharacters, mostKeptCharacters, mostKept] = [2048, 65_536, 8];
/** Stands for a long text while the rest is encoded. No pod can hold it by design or by chance. */
const marker = randomUUID();
const kept = new Map<string, Buffer>();

/** Pieces of base64 can be joined if each is of whole groups of three bytes, and JSON allows the spaces that fill them. */
function piece(json: string): Buffer {
  const bytes = Buffer.from(`${json}  `);
  return Buffer.from(bytes.toString("base64", 0, bytes.length - (bytes.length % 3)), "latin1");
}

function keptPiece(text: string): Buffer {
  let found = kept.get(text);
  if (found) return found;
  if (kept.size === mostKept) kept.clear();
  kept.set(text, (found = piece(JSON.stringify(text))));
  return found;
}

/** Copies only the way to each long text. */
function marked(value: unknown, texts: string[]): unknown {
  if (typeof value === "string")
    return value.length >= longCharacters && value.length <= mostKeptCharacters && texts.push(value) ? marker : value;
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => marked(item, texts));
  let result = value as Record<string, unknown>;
  for (const key in result) {
    const found = texts.length;
    const inner = marked(result[key], texts);
    if (texts.length > found) result = { ...result, [key]: inner };
  }
  return result;
}

/** A patch's JSON in base64. Most of it is the same program for every pod, so long texts are encoded once. */
export function encodePatch(patch: readonly Operation[]): Buffer[] {
  const texts: string[] = [];
  const around = JSON.stringify(marked(patch, texts)).split(`"${marker}"`);
  const pieces = [piece(around[0] as string)];
  texts.forEach((text, index) => pieces.push(keptPiece(text), piece(around[index + 1] as string)));
  return pieces;
}
