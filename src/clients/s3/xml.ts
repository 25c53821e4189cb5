import { parseXml, XmlElement } from "@rgrove/parse-xml";

/** `undefined` for anything else, such as a proxy's page. */
export function xmlIn(text: string): XmlElement | undefined {
  try {
    // A store that takes long over an answer sends white space meanwhile.
    return parseXml(text.trim()).root ?? undefined;
  } catch {
    return undefined;
  }
}

export const childrenOf = ({ children }: XmlElement, name: string): XmlElement[] =>
  children.filter((child): child is XmlElement => child instanceof XmlElement && child.name === name);

export const textOf = (parent: XmlElement, name: string): string => childrenOf(parent, name)[0]?.text ?? "";

export const escaped = (text: string): string => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
