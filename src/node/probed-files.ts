import type { HostFile } from "../clients/host/files.ts";

const separator = "\x1e";

/** Shell that prints each file that exists, after its path. `paths` are words of shell, and may be patterns. */
export const printFiles = (paths: string): string =>
  `for path in ${paths}; do [[ ! -e $path ]] || { read -r -d "" text <"$path" || true; printf '\\036%s\\n%s\\n' "$path" "$text"; }; done`;

export function parseFiles(output: string): HostFile[] {
  const files = output
    .split(separator)
    .slice(1)
    .map((text) => {
      const [path = "", ...rest] = text.split("\n");
      return { path, content: rest.join("\n") };
    });
  return [...new Map(files.map((file) => [file.path, file])).values()];
}
