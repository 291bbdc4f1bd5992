// The server that serves this page.

import { page } from "./page.js";

/** @typedef {import("./types").Timing} Timing */

const ASK_PATH = "v1/systemone";
const RETRY_MS = 1000;

class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no response.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Resolves to a successful response and its JSON; anything else is an ApiError.
 * @param {string} path
 * @param {RequestInit} init
 */
async function callServer(path, init) {
  const headers = new Headers(init.headers);
  const key = page.key.value.trim();
  if (/[^ -~]/.test(key)) throw new ApiError("An API key can hold only printable ASCII characters.", 401);
  if (key) headers.set("Authorization", `Bearer ${key}`);

  const response = await fetch(path, { ...init, headers }).catch(() => null);
  if (!response) throw new ApiError("The server cannot be reached. Check that decisor serve is running.", 0);
  const json = await response.json().catch(() => null);
  if (response.ok && json) return { json, headers: response.headers };
  const message = json && json.error && json.error.message;
  throw new ApiError(message || `The server's reply (HTTP ${response.status}) cannot be read.`, response.status);
}

/**
 * @param {string} header The value of Server-Timing.
 * @returns {Timing[]}
 */
function parseTimings(header) {
  return Array.from(header.matchAll(/([\w-]+);dur=([\d.]+)/g), ([, name, duration]) => [name, Number(duration)]);
}

/**
 * Repeats a call for as long as the server is loading.
 * @template T
 * @param {() => Promise<T>} call
 * @returns {Promise<T>}
 */
async function whenReady(call) {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 503)) throw error;
      page.status.textContent = `Waiting for the server: ${error.message}`;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/** @type {import("./types").Backend} */
export const backend = {
  askUrl: new URL(ASK_PATH, location.href).href,

  start(connect) {
    page.keyForm.addEventListener("submit", (event) => {
      event.preventDefault();
      connect();
    });
    connect();
  },

  listModels: async () => (await whenReady(() => callServer("v1/models", {}))).json.data,

  async ask(write, files, signal) {
    const init = { method: "POST", headers: { "Content-Type": "application/json" }, body: write(files), signal };
    const { json, headers } = await whenReady(() => callServer(ASK_PATH, init));
    return { decision: json, timings: parseTimings(headers.get("Server-Timing") || "") };
  },
};
