// What containerd's files set, as text that can be compared with the cluster file's and shown.
import { withSortedKeys } from "../../sorted-keys.ts";
import { at, inImages, inVersion, inVersion3, nameOf, settingsIn, startsWith } from "../../spec/containerd/settings.ts";
import { versionOf, type Document } from "./containerd-documents.ts";

/** containerd 1 takes a plugin's whole table from the last file that has one. */
export const mergesTables = (containerdVersion: string | undefined): boolean => !containerdVersion?.startsWith("1.");

/** Text keeps its quotes, since `"5"` is not `5` to containerd. */
export const textOf = (value: unknown): string =>
  JSON.stringify(value, (key, each: unknown) => (typeof each === "bigint" ? Number(each) : withSortedKeys(key, each)));

const logins = ["configs", "auths"].map((key) => inImages("registry", key));

/** By each setting's name in version 3. The documents must have long names. */
export function valuesIn(
  documents: readonly Document[],
  containerdVersion: string | undefined,
): Record<string, string> {
  const entries = documents.flatMap((document, index) =>
    settingsIn(document.root).flatMap(({ keys, value }) => {
      const named = inVersion3(keys);
      const isReplaced =
        !mergesTables(containerdVersion) &&
        keys[0] === "plugins" &&
        documents.slice(index + 1).some(({ root }) => at(root, ...keys.slice(0, 2)));
      const isRead = nameOf(inVersion(versionOf(document), named)) === nameOf(keys) && !isReplaced;
      return isRead && !logins.some((login) => startsWith(named, login)) ? [[nameOf(named), textOf(value)]] : [];
    }),
  );
  return Object.fromEntries(entries) as Record<string, string>;
}
