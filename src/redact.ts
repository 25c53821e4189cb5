const removed = "[removed]";

// A name that ends in -file, -path or the like says where a secret is kept, and that is worth showing.
const secretName = String.raw`[\w.-]{0,40}(?:password|passwd|secret|token|credential|authorization|api[_-]?key|access[_-]?key|private[_-]?key|certificate-?key|key-data)s?`;
const wholeSecretName = new RegExp(`^${secretName}$`, "i");

const patterns: readonly (readonly [RegExp, string])[] = [
  [/-----BEGIN [A-Z ]*PRIVATE KEY-----[^]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)/g, removed],
  // A PEM block in base64, as in a kubeconfig; a bootstrap token; a JSON Web Token.
  [/LS0tLS1CRUdJTi[\w+/=]+/g, removed],
  [/\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g, removed],
  [/\beyJ[\w-]+\.[\w-]+\.[\w-]+/g, removed],
  [/(:\/\/[^\s:/@]{0,200}:)[^\s/@]{1,500}@/g, `$1${removed}@`],
  [/\b(Bearer|Basic) [\w.+/=~-]{8,}/g, `$1 ${removed}`],
  [new RegExp(String.raw`(\bname"?:\s*"?${secretName}"?,?\s*"?value"?:\s*)(?:"[^"\n]*"|.+)`, "gi"), `$1${removed}`],
  [new RegExp(String.raw`(\b${secretName}\\?"?(?:=|: ?))(?:\\?"[^"\n]*"|'[^'\n]*'|\S+)`, "gi"), `$1${removed}`],
];

/** Removes what looks like a secret from another program's output, before it is shown or saved. */
export function redact(text: string): string {
  return patterns.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), text);
}

export function redactValue(name: string, value: string): string {
  return wholeSecretName.test(name) ? removed : redact(value);
}
