/** @typedef {import("../index").ErrorCode} ErrorCode */

/** @type {ErrorCode[]} In the order of decisor.h's statuses, from 1. */
const CODES = [
  "argument", "request", "model", "unavailable", "network", "system", "memory", "overloaded", "cancelled", "deadline",
];

export class DecisorError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = "DecisorError";
    this.code = code;
  }
}

/** @type {(status: number) => ErrorCode} */
export const codeOf = (status) => CODES[status - 1] || "system";

/**
 * Anything that was thrown, as a DecisorError that says what was being done.
 * @param {unknown} error
 * @param {ErrorCode} code
 * @param {string} context
 */
export function failureOf(error, code, context) {
  if (error instanceof DecisorError) return error;
  const cause = error instanceof Error ? error.message : String(error);
  return new DecisorError(/\bmemory\b/i.test(cause) ? "memory" : code, `${context} (${cause})`);
}
