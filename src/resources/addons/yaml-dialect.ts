// kubectl and Helm read YAML with the same Go library. Its dialect is near to YAML 1.1: `0644` is octal and `no` is
// false, but dates, `12:30`, `.` and `e5` are text.
import type { ScalarTag, Tags, YAMLError } from "yaml";
import { pastingFault } from "../../spec/syntax.ts";

/** Underscores count for nothing, unless one comes first. */
function numberTag(kind: "int" | "float", test: RegExp, read: (digits: string) => number): ScalarTag {
  const resolve = (text: string): unknown => {
    const size = read(text.replace(/^[-+]|_/g, ""));
    if (!Number.isFinite(size)) return text;
    return text.startsWith("-") ? -size : size;
  };
  return { tag: `tag:yaml.org,2002:${kind}`, default: true, test, resolve };
}

const numberTags = [
  numberTag("int", /^[-+]?0[0-7_]+$/, (digits) => Number.parseInt(digits, 8)),
  numberTag("int", /^[-+]?(0[box][\da-f_]+|\d[\d_]*)$/i, Number),
  numberTag("float", /^[-+]?(\.\d[\d_]*|\d[\d_]*(\.[\d_]*)?)(e[-+]?[\d_]+)?$/i, Number),
];

/** For `customTags`, beside `version: "1.1"`. */
export function likeKubectl(tags: Tags): Tags {
  const isKept = (tag: Tags[number]): boolean =>
    typeof tag === "string" || !/:(int|float|timestamp)$/.test(tag.tag) || Boolean(tag.test?.test(".inf"));
  return [...tags.filter(isKept), ...numberTags];
}

/** It does not quote the text, which may hold a secret. */
export const describeYamlError = ({ code, pos }: YAMLError, text: string): string =>
  pastingFault(text, pos[0]) ?? `not valid YAML: ${code.toLowerCase().replaceAll("_", " ")}`;
