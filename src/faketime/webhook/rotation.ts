import type { KeyPair } from "./server.ts";

/** A self-signed certificate, which the API server is told to trust as it is. Times are milliseconds since 1970. */
export interface IssuedPair extends KeyPair {
  readonly issuedAt: number;
  readonly expiresAt: number;
}

const day = 86_400_000;
export const lifetime = 365 * day;
const renewal = 120 * day;
/** Ample time for the replicas to publish a certificate, and for every API server to hear of it. */
const publishing = day / 24;

// Pairs are kept oldest first, and all that have not expired are trusted.

export const unexpired = (pairs: readonly IssuedPair[], now: number): IssuedPair[] =>
  pairs.filter(({ expiresAt }) => expiresAt > now);

export const needsAnother = (pairs: readonly IssuedPair[], now: number): boolean =>
  pairs.every(({ expiresAt }) => expiresAt - now < renewal);

export const pairToServe = (pairs: readonly IssuedPair[], now: number): IssuedPair | undefined =>
  pairs.findLast(({ issuedAt }) => now - issuedAt >= publishing) ?? pairs[0];

export const trustBundle = (pairs: readonly IssuedPair[]): string => pairs.map(({ cert }) => cert).join("");
