// The half of the plugin that runs in DSH's process: it starts `backlore serve`, and relays it under /backlore/.

import { spawn } from "node:child_process";
import { request as send } from "node:http";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream";

const PREFIX = "/backlore";
const START_SECONDS = 60;
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/;
const LOOPBACK_ADDRESS = /^((::ffff:)?127\.0\.0\.1|::1)$/;
// DSH's cookie, above all, stays behind.
const PASSED_HEADERS = ["accept", "content-length", "content-type", "transfer-encoding"];
const DROPPED_HEADERS = ["connection", "keep-alive", "set-cookie", "transfer-encoding"];

export const name = "backlore";

export function apply(ctx, config) {
  // Asked for here, and not by the plugin as a whole, since most profiles have no web server.
  ctx.inject(["webServer", "connection"], (web) => {
    const server = new Server(config);
    const handler = (request, response) => answer(web.connection, server, request, response);
    web.effect(() => web.webServer.register({ kind: "prefix", path: PREFIX, handler }));
    web.effect(() => () => server.stop());
  });
}

/** `backlore serve`, started by the first request, and again by the next one if it has ended. */
class Server {
  #config;
  #child;
  #address;

  constructor(config) {
    this.#config = config;
  }

  address() {
    this.#address ??= this.#start().catch((error) => {
      this.stop();
      throw error;
    });
    return this.#address;
  }

  stop() {
    this.#child?.kill();
    this.#child = this.#address = undefined;
  }

  #start() {
    return new Promise((resolve, reject) => {
      const child = spawn(this.#config.command, ["serve", "--port", "0"], {
        // The server watches this process, which cannot stop it when it is killed.
        env: { ...process.env, ...this.#config.env, BACKLORE_SERVE_PARENT: String(process.pid) },
        stdio: ["ignore", "pipe", "pipe"],
      });
      let complaint = "";
      this.#child = child;
      child.on("error", reject);
      child.on("close", (status) => reject(new Error(complaint.trim() || `exit status ${status}`)));
      child.stderr.setEncoding("utf8").on("data", (text) => (complaint = (complaint + text).slice(-1000)));
      createInterface({ input: child.stdout }).on("line", (line) => {
        const [, port, token] = line.match(/http:\/\/127\.0\.0\.1:(\d+)\/\?token=([\w-]+)/) ?? [];
        if (!port) return;
        child.on("exit", () => this.#child === child && this.stop());
        resolve({ port, token });
      });
      setTimeout(() => reject(new Error(`no answer in ${START_SECONDS} seconds`)), START_SECONDS * 1000).unref();
    });
  }
}

async function answer(connection, server, request, response) {
  const rejection = rejectionOf(connection, request);
  if (rejection === 401) return refuse(response, 401, "You are not signed in.", "Open the address that DSH printed.");
  if (rejection) return refuse(response, rejection, "Requests from other web sites are refused.");

  const { pathname, search } = new URL(request.url, "http://localhost");
  // The page's addresses are relative, so its own must end with a slash.
  if (pathname === PREFIX) return void response.writeHead(307, { location: `.${PREFIX}/${search}` }).end();
  try {
    relay(await server.address(), pathname.slice(PREFIX.length) + search, request, response);
  } catch (error) {
    const nextStep = "Check that `backlore serve` works, and run `backlore setup --apply dsh` again.";
    refuse(response, 503, `Backlore could not be started (${error.message}).`, nextStep);
  }
}

/** The status with which to refuse a request, if any. */
function rejectionOf(connection, request) {
  const { host = "", origin = `http://${host}`, "sec-fetch-site": site = "none" } = request.headers;
  // DSH lets in pages on other ports of its host, as long as they send no Origin. Backlore does not.
  if (site !== "none" && site !== "same-origin") return 403;
  if (connection.requestRejection) return connection.requestRejection(request);
  // Early releases have no sign-in, and may listen on every interface.
  const isLocal = LOOPBACK_ADDRESS.test(request.socket.remoteAddress) && LOOPBACK_HOST.test(host);
  return isLocal && origin === `http://${host}` ? undefined : 403;
}

function relay({ port, token }, path, request, response) {
  const passed = Object.entries(request.headers).filter(([header]) => PASSED_HEADERS.includes(header));
  const headers = { ...Object.fromEntries(passed), cookie: `backlore-${port}=${token}` };
  // A connection of its own goes through no proxy that DSH has set up, and is never one that the server is closing.
  const upstream = send({ host: "127.0.0.1", port, path, method: request.method, headers, agent: false }, (reply) => {
    response.writeHead(reply.statusCode, replyHeaders(reply.headers));
    pipeline(reply, response, () => {});
  });
  upstream.on("error", (error) => {
    if (!response.headersSent) refuse(response, 502, `Backlore did not answer (${error.message}).`, "Try again.");
  });
  response.on("close", () => upstream.destroy());
  request.pipe(upstream);
}

/** DSH alone may frame the page. Nothing else that is relayed may run a script, since it has DSH's origin. */
function replyHeaders(headers) {
  const policy = headers["content-security-policy"] ?? "default-src 'none'";
  return {
    ...Object.fromEntries(Object.entries(headers).filter(([header]) => !DROPPED_HEADERS.includes(header))),
    "content-security-policy": policy.replace("frame-ancestors 'none'", "frame-ancestors 'self'"),
    "x-frame-options": "SAMEORIGIN",
  };
}

/** The page reads an error as JSON. In its place, a person reads text. */
function refuse(response, status, message, nextStep = "") {
  const isRead = response.req.headers.accept?.includes("text/html");
  response.writeHead(status, {
    "cache-control": "no-store",
    "content-type": isRead ? "text/plain; charset=utf-8" : "application/json",
    "x-content-type-options": "nosniff",
  });
  response.end(isRead ? `${message}\n${nextStep}` : JSON.stringify({ error: { status, message, nextStep } }));
}
