import { once } from "node:events";
import { request } from "node:https";
import { text } from "node:stream/consumers";

/** One request to a server on loopback. A `body` that is not text is sent as JSON. */
export async function send({ body = "", type = "application/json", ...options }) {
  const defaults = { host: "127.0.0.1", method: "POST", path: "/mutate", agent: false };
  const outgoing = request({ ...defaults, headers: type ? { "content-type": type } : {}, ...options });
  const [response] = await once(outgoing.end(typeof body === "string" ? body : JSON.stringify(body)), "response");
  const answer = await text(response);
  const isJson = response.headers["content-type"] === "application/json";
  const { statusCode: status, headers } = response;
  return { status, headers, text: answer, review: isJson && JSON.parse(answer), reused: outgoing.reusedSocket };
}
