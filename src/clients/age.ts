// Streams in the format of age. Its library is loaded only where one is read or written.
import { ReadableStream } from "node:stream/web";

export const ageHeader = "age-encryption.org/v1\n";

export async function encrypted(
  content: AsyncIterable<Uint8Array>,
  recipients: readonly string[],
): Promise<AsyncIterable<Uint8Array>> {
  const encrypter = new (await import("age-encryption")).Encrypter();
  for (const recipient of recipients) encrypter.addRecipient(recipient);
  return encrypter.encrypt(ReadableStream.from(content));
}

/** `undefined` if it is encrypted to none of the identities. Content that was cut off or changed fails as it is read. */
export async function decrypted(
  content: AsyncIterable<Uint8Array>,
  identities: readonly string[],
): Promise<AsyncIterable<Uint8Array> | undefined> {
  const decrypter = new (await import("age-encryption")).Decrypter();
  for (const identity of identities) decrypter.addIdentity(identity);
  // The library's errors have no kinds. It asks the identities in turn, so this one is asked only if no other fits.
  let fits = true;
  const unwrapFileKey = (): null => {
    fits = false;
    return null;
  };
  decrypter.addIdentity({ unwrapFileKey });
  return decrypter.decrypt(ReadableStream.from(content)).catch((error: unknown) => {
    if (fits) throw error;
    return undefined;
  });
}
