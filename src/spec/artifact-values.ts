import { BadValue } from "./addresses.ts";
import { quoted } from "./file-error.ts";

/** The text is not quoted in the error, since it may hold a password. */
export function parseUrl(text: string): string {
  if (/^https?:\/\/[^\s@"\\?#]+$/.test(text) && URL.canParse(text)) return text.replace(/\/$/, "");
  throw new BadValue("write an http or https URL with no login in it");
}

const registryHost = String.raw`([a-z0-9][a-z0-9.-]{0,252}|\[[0-9a-f:]+\])(:\d{1,5})?`;

export function parseRegistryHost(text: string): string {
  if (new RegExp(`^${registryHost}$`).test(text.toLowerCase())) return text.toLowerCase();
  throw new BadValue("write a registry's host[:port] as image names have it, with no scheme, login or path");
}

export function parseImageRepository(text: string): string {
  const repository = text.replace(/\/$/, "");
  if (new RegExp(`^${registryHost}(/[a-z0-9][a-z0-9._-]*)*$`).test(repository)) return repository;
  throw new BadValue("write host[:port][/path] in lower case, with no scheme or login, as registry.example.com/k8s");
}

export function parseProxyException(text: string): string {
  if (/^[\w.:*/-]+$/.test(text)) return text;
  throw new BadValue(`${quoted(text)} is not one host, domain or range; give each its own item of the list`);
}
