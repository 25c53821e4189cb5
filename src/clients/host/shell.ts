import { shellLine } from "../ssh/arguments.ts";

/** By the names that a script has for them. A list becomes an array. */
export type ShellValues = Readonly<Record<string, string | number | readonly string[]>>;

/**
 * The text of a `.sh` file, with the fixed values that it declares as `: "${name:?}" "${list[@]:?}"`, and with the
 * definitions of the functions that it calls. Call it at a module's top level, so that values which differ from the
 * declared ones fail as soon as the module is loaded.
 */
export function shell(text: string, values: ShellValues, ...functions: string[]): string {
  const declared = text.match(/(?<=^: .*"\$\{)\w+(\[@\])?(?=:\?\}")/gm) ?? [];
  const given = Object.entries(values).map(([name, value]) => (typeof value === "object" ? `${name}[@]` : name));
  const [wanted, found] = [declared.toSorted().join(" "), given.toSorted().join(" ")];
  if (wanted !== found) throw new Error(`a script declares (${wanted}), and is given (${found})`);

  const assignments = Object.entries(values).map(([name, value]) =>
    typeof value === "object" ? `${name}=(${shellLine(value)})` : `${name}=${shellLine([`${value}`])}`,
  );
  // The opening comment stays first: it holds the interpreter and the title.
  return text.replace(/^(#.*\n)*/, (opening) => opening + [...functions, ...assignments, ""].join("\n"));
}
