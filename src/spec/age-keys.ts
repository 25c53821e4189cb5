// age's keys, as users write and save them. No error quotes one, since a secret key may stand where a public one should.
import { bech32 } from "@scure/base";
import { UsageError } from "../errors.ts";
import { BadValue } from "./addresses.ts";
import { limits } from "./limits.ts";
import { displayName, readAtMost } from "./read-input.ts";

/** The bytes that a key has, by its prefix. The second of each kind is post-quantum. */
const recipientSizes: Readonly<Record<string, number>> = { age: 32, age1pq: 1216 };
const identitySizes: Readonly<Record<string, number>> = { "age-secret-key-": 32, "age-secret-key-pq-": 32 };

/** Its checksum finds a slip in copying, which would otherwise show only on the day of a restore. */
function isKey(text: string, sizes: Readonly<Record<string, number>>): boolean {
  const decoded = bech32.decodeUnsafe(text, false);
  const bytes = decoded && bech32.fromWordsUnsafe(decoded.words);
  return decoded !== undefined && bytes !== undefined && bytes.length === sizes[decoded.prefix];
}

export function parseRecipient(text: string): string {
  if (isKey(text, recipientSizes)) return text.toLowerCase();
  if (/AGE-SECRET-KEY-/i.test(text))
    throw new BadValue("this is a secret key; give its recipient, which `age-keygen -y FILE` prints");
  throw new BadValue(
    /^age1[^1]*$|^age1pq1/i.test(text)
      ? "this age recipient is cut off, or has a wrong character"
      : "this is not a recipient from age-keygen, which starts with age1; SSH keys and plugins are not supported",
  );
}

function parseIdentity(text: string): string {
  if (isKey(text, identitySizes)) return text.toUpperCase();
  if (/^AGE-SECRET-KEY-/i.test(text)) throw new BadValue("this secret key is cut off, or has a wrong character");
  if (/^(age-encryption\.org\/|-----BEGIN AGE ENCRYPTED)/.test(text))
    throw new BadValue("the file is itself encrypted; pass it as --identity <(age --decrypt FILE)");
  throw new BadValue(
    text.startsWith("age1")
      ? "this is a recipient, and not its secret key"
      : "this is not a secret key from age-keygen, which starts with AGE-SECRET-KEY-; SSH keys and plugins are not supported",
  );
}

/** One key on each line, with comments. `age-keygen >FILE 2>&1` also leaves the line that is meant for the terminal. */
async function readKeyFile(path: string, parse: (text: string) => string): Promise<string[]> {
  const bytes = (await readAtMost(path, limits.fileBytes)) ?? Buffer.alloc(0);
  // Windows PowerShell's `>` writes UTF-16.
  const text = new TextDecoder(bytes.toString("hex", 0, 2) === "fffe" ? "utf-16le" : "utf-8").decode(bytes);
  const keys = text.split(/\r\n?|\n/).flatMap((line, index) => {
    const key = line.replace(/#.*|^Public key: .*/, "").trim();
    try {
      return key === "" ? [] : parse(key);
    } catch (error) {
      throw error instanceof BadValue ? new UsageError(`${displayName(path)}:${index + 1}: ${error.message}`) : error;
    }
  });
  if (keys.length === 0) throw new UsageError(`${displayName(path)} holds no age key`);
  return keys;
}

export const readIdentities = (path: string): Promise<string[]> => readKeyFile(path, parseIdentity);

/** Each is a recipient, or the path of a file of them. */
export async function readRecipients(given: readonly string[]): Promise<string[]> {
  const read = async (text: string): Promise<string[]> => {
    if (!/^\s*(age1\w{20,}\s*$|AGE-SECRET-KEY-|ssh-\w+ )/i.test(text)) return readKeyFile(text, parseRecipient);
    try {
      return [parseRecipient(text.trim())];
    } catch (error) {
      throw error instanceof BadValue ? new UsageError(`--recipient: ${error.message}`) : error;
    }
  };
  return [...new Set((await Promise.all(given.map(read))).flat())];
}
