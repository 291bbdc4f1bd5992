// Waits for a server that limits its clients, as src/hub/remote.c does.

const MOST_RETRIES = 7;
const FIRST_WAIT_SECONDS = 0.5;
const LONGEST_WAIT_SECONDS = 600;

/**
 * The seconds that `Retry-After` or an exhausted quota of `RateLimit` asks for, or 0.
 * @param {Response} response
 */
function secondsAsked({ headers, status }) {
  const after = headers.get("Retry-After") || "";
  const quotas = ((status === 429 && headers.get("RateLimit")) || "").split(",");
  const renewals = quotas.filter((quota) => !/; *r=0*[1-9]/.test(quota)).map((quota) => /; *t=(\d+)/.exec(quota));
  const seconds = /^\d+$/.test(after) ? Number(after) : (Date.parse(after) - Date.now()) / 1000;
  return Math.max(seconds || 0, ...renewals.map((found) => (found ? Number(found[1]) : 0)));
}

/** @param {string} url */
export async function fetchPatiently(url) {
  for (let retries = 0; ; retries += 1) {
    const response = await fetch(url, { cache: "no-store" });
    const asked = secondsAsked(response);
    const isBusy = response.status === 429 || (response.status >= 500 && asked > 0);
    if (!isBusy || retries === MOST_RETRIES || asked > LONGEST_WAIT_SECONDS) return response;
    if (response.body) await response.body.cancel();
    await new Promise((resolve) => {
      setTimeout(resolve, 1000 * (asked || FIRST_WAIT_SECONDS * 2 ** retries));
    });
  }
}
