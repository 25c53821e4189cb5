export const removed = "[removed]";

// A name that ends in -file, -path or the like says where a secret is kept, and that is worth showing.
const secretWord = `(?:password|passwd|passphrase|secret|token|credential|authorization|(?:api|access|private|secret|certificate)[_-]?key|key-data)s?`;
const secretName = String.raw`[\w.-]{0,80}${secretWord}`;
// These short words say too little in running text, but enough as the last word of a name, as in DB_PASS.
const secretEnding = new RegExp(`(?:${secretWord}|(?:^|[_.-])(?:pass|pwd|pw|salt|dsn)|[_.-]keys?)$`, "i");

// The first form is a string inside another string, as in a JSON log. Every repetition is bounded, or ends at the
// character that it started with, so that no line is scanned more than a few times.
const quotedValue = String.raw`\\"[^"\n]*"|"(?:[^"\\\n]|\\.){0,4096}"|"[^"\n]*"|'[^'\n]*'`;

const [keyStart, keyEnd] = ["BEGIN", "END"].map((word) => `-----${word} [A-Z ]*PRIVATE KEY-----`) as [string, string];

// `x{8}x*` is not `x{8,}`, for which V8 runs out of stack on a line of some megabytes.
const patterns: readonly (readonly [RegExp, string])[] = [
  [new RegExp(`${keyStart}[^]*?(?:${keyEnd}|$)`, "g"), removed],
  // The last lines of a log may start in the middle of a key.
  [new RegExp(`^[^]{0,32768}?${keyEnd}`), removed],
  // A PEM block in base64, as in a kubeconfig; a bootstrap token; JSON in base64, as in a JSON Web Token.
  [/LS0tLS1CRUdJTi[\w+/=]+/g, removed],
  [/\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g, removed],
  [/\beyJ[\w-]{8}[\w-]*(?:\.[\w-]+){0,2}/g, removed],
  [/(:\/\/[^\s:/@]{0,200}:)[^\s/]{1,500}@/g, `$1${removed}@`],
  // kubeadm prints its certificate key on a line of its own.
  [/(certificate key:\s{1,4})[0-9a-f]{64}/g, `$1${removed}`],
  [new RegExp(String.raw`((?<![\w-])--${secretName} )(?!-)(?:${quotedValue}|\S+)`, "gi"), `$1${removed}`],
  // The same in a list of words.
  [new RegExp(String.raw`("--${secretName}",\s{0,40})(?!"-)(?:${quotedValue})`, "gi"), `$1"${removed}"`],
  [/\b(Bearer|Basic) [\w.+/=~-]{8}[\w.+/=~-]*/g, `$1 ${removed}`],
  [
    new RegExp(String.raw`(\bname"?:\s*"?${secretName}"?,?\s*"?value"?:\s*)(?:${quotedValue}|.+)`, "gi"),
    `$1${removed}`,
  ],
  [
    new RegExp(String.raw`(${secretWord}\\?["']?(?:=|[ \t]{0,40}[=:][ \t]{0,40}))(?:${quotedValue}|\S+)`, "gi"),
    `$1${removed}`,
  ],
];

/** Removes what looks like a secret from another program's output, before it is shown or saved. */
export function redact(text: string): string {
  return patterns.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), text);
}

/** An RSA key of 16384 bits has fewer. A key that was cut short must not hide the rest of a log that is followed. */
const mostKeyLines = 256;
const opensKey = new RegExp(`${keyStart}(?!.*-----END )`);
/** A full line of PEM, or of OpenSSH's wider form, after any prefix of the log's. A digest has no capitals. */
const pemBody = /(?<!\S)(?=\S{0,63}[A-Z])[A-Za-z\d+/]{64}(?:[A-Za-z\d+/]{6})?$/;

/** `redact` for one stream's lines, in their order. A key spans many, and a secret's name may be on the line before it. */
export function lineRedactor(): (line: string) => string {
  let previous: string | undefined;
  let keyLinesLeft = 0;
  return (line) => {
    if (previous === undefined && pemBody.test(line)) keyLinesLeft = mostKeyLines;
    const shown = keyLinesLeft > 0 ? removed : redact(`${previous ?? ""}\n${line}`);
    if (opensKey.test(line)) keyLinesLeft = mostKeyLines;
    else keyLinesLeft = line.includes("-----END ") ? 0 : Math.max(0, keyLinesLeft - 1);
    previous = shown.slice(shown.indexOf("\n") + 1);
    return previous;
  };
}

export function redactValue(name: string, value: string): string {
  return secretEnding.test(name) ? removed : redact(value);
}
