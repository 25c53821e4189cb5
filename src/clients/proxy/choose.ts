// Which proxy a URL is reached through, by the rules of Go's HTTP client, and so of kubectl.
import { isIP } from "node:net";
import { domainToASCII } from "node:url";
import ipaddr from "ipaddr.js";
import { UsageError } from "../../errors.ts";
import { hostOf, portOf, usualPorts } from "../url.ts";

/** `origin` names it in the error, which does not quote it, since it may hold a login. */
export function parseProxy(text: string, origin: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // With a bare / or # in it, the start of a password would be taken for the proxy's port, and shown.
  if (url?.hostname && url.protocol in usualPorts && !`${url.pathname}${url.search}${url.hash}`.includes("@"))
    return url;
  throw new UsageError(`${origin} is not an http, https or socks5 URL`, { hint: "Percent-encode a login in it." });
}

function isExempt(url: URL, exception: string): boolean {
  const host = hostOf(url);
  const address = isIP(host) ? ipaddr.process(host) : undefined;
  if (exception === "*") return true;
  if (ipaddr.isValidCIDR(exception)) {
    const range = ipaddr.parseCIDR(exception);
    return address?.kind() === range[0].kind() && address.match(range);
  }
  const [, name = exception, port] = /^\[(.*)\](?::(\d+))?$/.exec(exception) ?? /^([^:]*):(\d+)$/.exec(exception) ?? [];
  if (port !== undefined && Number(port) !== portOf(url)) return false;
  if (isIP(name)) return ipaddr.process(name).toString() === address?.toString();
  // With a dot before it, a domain stands for its subdomains alone.
  const [, dot, given = ""] = /^(\*?\.)?(.*)$/s.exec(name) ?? [];
  const domain = domainToASCII(given);
  return !address && domain !== "" && (host.endsWith(`.${domain}`) || (!dot && host === domain));
}

export function proxyFromEnvironment(url: URL, env: NodeJS.ProcessEnv): URL | undefined {
  const nameOf = (name: string): string => (env[name] ? name : name.toLowerCase());
  const [variable, host] = [nameOf(url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY"), hostOf(url)];
  const text = env[variable]?.trim();
  if (!text || host === "localhost" || (isIP(host) && ipaddr.process(host).range() === "loopback")) return undefined;
  if (env[nameOf("NO_PROXY")]?.split(",").some((exception) => isExempt(url, exception.trim()))) return undefined;
  return parseProxy(text.includes("://") ? text : `http://${text}`, variable);
}
