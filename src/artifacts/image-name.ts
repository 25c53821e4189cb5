import { UsageError } from "../errors.ts";

export interface ImageName {
  readonly host: string;
  readonly repository: string;
  /** The digest if the name has one, and otherwise the tag. */
  readonly reference: string;
  /** As containerd looks it up. */
  readonly full: string;
}

const grammar =
  /^(?:(?<host>localhost(?::\d+)?|[\w.-]*\.[\w-]+(?::\d+)?|[\w-]+:\d+|\[[\da-f:]+\](?::\d+)?)\/)?(?<path>[a-z\d][a-z\d._/-]*)(?::(?<tag>\w[\w.-]{0,127}))?(?:@(?<digest>sha256:[\da-f]{64}))?$/;

/** With Docker's defaults for what is left out. */
export function parseImageName(text: string): ImageName {
  const parts = text.length < 512 && !text.includes("..") ? grammar.exec(text)?.groups : undefined;
  if (!parts) throw new UsageError(`${JSON.stringify(text.slice(0, 200))} is not the name of an image`);
  const { host: given = "docker.io", path = "", tag = "latest", digest } = parts;
  const host = given === "index.docker.io" ? "docker.io" : given;
  const repository = host === "docker.io" && !path.includes("/") ? `library/${path}` : path;
  return {
    host,
    repository,
    reference: digest ?? tag,
    full: `${host}/${repository}${digest ? `@${digest}` : `:${tag}`}`,
  };
}
