/** Shell that prints one thing about a host, by the name of its section. It must change nothing, and may fail. */
export type Probes = Readonly<Record<string, string>>;
/** The trimmed output of a probe. */
export type Sections<Of extends Probes> = (name: keyof Of & string) => string;

/** A resource's part of the one command that reads a host. It adds the fields that it gives to `Facts`. */
export interface Probe {
  readonly commands: Probes;
  /** `label` names the host. */
  readonly parse: (text: Sections<Probes>, label: string) => object;
}

/** Starts no process, which is most of what reading a host costs. */
export const printFile = (path: string): string => `[[ -e ${path} ]] && { read -r -d "" text <${path}; echo "$text"; }`;

export const printListing = (folder: string): string =>
  `for path in ${folder}/*; do [[ -e $path ]] && echo "\${path##*/}"; done`;

/** The first two groups of each match. */
export const pairsIn = (text: string, pattern: RegExp): [string, string][] =>
  [...text.matchAll(pattern)].map(([, first = "", second = ""]) => [first, second]);
