import ipaddr from "ipaddr.js";
import type { HostFile } from "../../../clients/host/files.ts";
import { shell } from "../../../clients/host/shell.ts";
import closeFirewalldText from "./close-firewalld.sh";
import { familyOfRule, hasMarks, markOf, marksIn, type Openings, type Rule } from "./openings.ts";
import firewalldProbeText from "./probe-firewalld.sh";
import reloadFunction from "./reload-firewalld.sh";
import followText from "./update-firewalld.sh";

// The nodes are let in by policies: a zone would take their traffic away from the one in which the owner has allowed
// things. The pods do have a zone, since firewalld 2 applies no policy between two links that are in none.

const policies = ["input", "forward"] as const;
/** Only a reload makes firewalld read these. */
const fixed = ["nodes", "pods"] as const;
const lists = [...fixed, ...policies] as const;
type List = (typeof lists)[number];

const folders: Readonly<Record<List, string>> = {
  nodes: "services",
  pods: "zones",
  input: "policies",
  forward: "policies",
};
const nameOf = (list: List): string => `keeladm-${list}`;
const pathOf = (list: List): string => `/etc/firewalld/${folders[list]}/${nameOf(list)}.xml`;
/** Exists from when the files change until the running firewalld has followed. */
const duePath = "/run/keeladm-firewalld.due";

export interface Firewalld {
  readonly running: boolean;
  /** Of the rules in keeladm's files. None while those are not in force. */
  readonly marks: readonly string[];
}

/** firewall-cmd takes a good part of a second to start, so it is not asked. */
export const firewalldProbe: string = shell(firewalldProbeText, {
  firewalld_due: duePath,
  firewalld_files: lists.map(pathOf),
});

export const parseFirewalld = (text: string): Firewalld | undefined =>
  text === "" ? undefined : { running: /^(active|reloading)\b/.test(text), marks: marksIn(text) };

/** The owner may have put the very range into another zone, and firewalld refuses to have it in two. */
function halvesOf(range: string): string[] {
  const [start, bits] = ipaddr.parseCIDR(range);
  const upper = start.toByteArray().map((byte, index) => (index === bits >> 3 ? byte | (128 >> (bits % 8)) : byte));
  return [start, ipaddr.fromByteArray(upper)].map((address) => `${address.toString()}/${bits + 1}`);
}

/** firewalld accepts established and translated connections by itself. */
function rulesOf(openings: Openings, list: List): Rule[] {
  if (list !== "pods") return openings[list].filter(({ connection }) => !connection);
  return openings.forward.flatMap(({ from, to }) => (from && !to ? halvesOf(from) : [])).map((from) => ({ from }));
}

const marksOf = (openings: Openings, list: List): string[] => rulesOf(openings, list).map((rule) => markOf(list, rule));

export function isFirewalldOpen({ marks }: Firewalld, openings: Openings, exact: boolean): boolean {
  return hasMarks(
    marks,
    lists.flatMap((list) => marksOf(openings, list)),
    exact,
  );
}

/** The elements of a rich rule, which are spelt alike in XML and on the command line. */
function elementsOf({ from, to, protocol, ports, asNode }: Rule): string[] {
  return [
    from && `source address="${from}"`,
    to && `destination address="${to}"`,
    protocol && (ports ? `port port="${ports}" protocol="${protocol}"` : `protocol value="${protocol}"`),
    asNode && `service name="${nameOf("nodes")}"`,
  ].filter((element) => typeof element === "string");
}

const headOf = (rule: Rule): string => (familyOfRule(rule) ? `rule family="ipv${familyOfRule(rule)}"` : "rule");

/** A positive priority comes after the owner's zones, and before their default verdict. */
const policyTo = (zone: string): [string, string] => [
  `<policy priority="30000" target="CONTINUE"><ingress-zone name="ANY"/><egress-zone name="${zone}"/>`,
  "</policy>",
];

const envelopes: Readonly<Record<List, [string, string]>> = {
  nodes: ["<service>", "</service>"],
  pods: ['<zone target="ACCEPT">', "</zone>"],
  input: policyTo("HOST"),
  forward: policyTo("ANY"),
};

function fileOf(openings: Openings, list: List): HostFile {
  const entries = rulesOf(openings, list).map((rule) => {
    const elements = elementsOf(rule)
      .map((element) => `<${element}/>`)
      .join("");
    const entry = folders[list] === "policies" ? `<${headOf(rule)}>${elements}<accept/></rule>` : elements;
    return `  ${entry} <!-- ${markOf(list, rule)} -->`;
  });
  const [start, end] = envelopes[list];
  const content = ['<?xml version="1.0" encoding="utf-8"?>', start, ...entries, end, ""].join("\n");
  return { path: pathOf(list), content, mode: 0o644 };
}

export const firewalldFiles = (openings: Openings): HostFile[] => [
  { path: duePath, content: "" },
  ...lists.map((list) => fileOf(openings, list)),
];

const followScript = shell(followText, { policies: policies.map(nameOf), firewalld_due: duePath }, reloadFunction);

/** What brings the running firewalld in line with the files. */
export function firewalldChanges(
  { marks }: Firewalld,
  openings: Openings,
): { text: string; mode: string; input: string[] } {
  const unchanged = fixed.flatMap((list) => marksOf(openings, list)).every((mark, index) => marks[index] === mark);
  return {
    text: followScript,
    mode: unchanged ? "change" : "reload",
    input: policies.flatMap((list) =>
      rulesOf(openings, list).map((rule) => [nameOf(list), headOf(rule), ...elementsOf(rule), "accept"].join(" ")),
    ),
  };
}

export const closeFirewalldScript: string = shell(
  closeFirewalldText,
  {
    firewalld_due: duePath,
    nodes_file: pathOf("nodes"),
    removed_paths: lists.toReversed().flatMap((list) => [pathOf(list), `${pathOf(list)}.old`]),
  },
  reloadFunction,
);
