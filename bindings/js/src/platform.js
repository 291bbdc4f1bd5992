/** @returns {Promise<import("./messages").Platform>} */
export async function platform() {
  const isNode = "process" in globalThis && !("location" in globalThis);
  return (await (isNode ? import("./node.js") : import("./browser.js"))).default;
}
