// Images as RGBA pixels. Files are left to the browser's decoders.

import { DecisorError, failureOf } from "./errors.js";
import { takeOrientation } from "./exif.js";

// A larger image is scaled down as in the core, and before it is copied there.
const MAX_UNREDUCED_PIXELS = 16e6, LEAST_REDUCED_PIXELS = 4e6;

/** @param {string} text A data URL or base64. `atob` itself allows white space and missing padding. */
function bytesOf(text) {
  const digits = text.replace(/^data:[^,]*,/i, "").replace(/-/g, "+").replace(/_/g, "/");
  return Uint8Array.from(atob(digits), (letter) => letter.charCodeAt(0));
}

/**
 * @param {Blob | string} file
 * @returns {Promise<{width: number, height: number, data: Uint8ClampedArray, orientation: number}>}
 */
async function decode(file) {
  if (typeof createImageBitmap !== "function") throw new Error("here it must be pixels: {width, height, data}");
  const stored = takeOrientation(typeof file === "string" ? bytesOf(file) : new Uint8Array(await file.arrayBuffer()));
  const bitmap = await createImageBitmap(stored.file, { colorSpaceConversion: "none", premultiplyAlpha: "none" });
  const area = bitmap.width * bitmap.height;
  const reduction = area <= MAX_UNREDUCED_PIXELS ? 1 : Math.floor(Math.sqrt(area / LEAST_REDUCED_PIXELS));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side / reduction));
  const canvas = new (/** @type {any} */ (globalThis).OffscreenCanvas)(width, height).getContext("2d");
  canvas.imageSmoothingQuality = "high";
  canvas.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return { width, height, data: canvas.getImageData(0, 0, width, height).data, orientation: stored.orientation };
}

/**
 * @param {import("../index").ImageInput} image
 * @param {number} index
 * @returns {Promise<import("./messages").Pixels>}
 */
export async function pixelsOf(image, index) {
  const isFile = typeof image === "string" || image instanceof Blob;
  const decoded = isFile && await decode(image).catch((error) => {
    throw failureOf(error, "request", `images[${index}] cannot be decoded`);
  });
  const { width, height, data } = decoded || Object(image);
  const isBytes = data instanceof Uint8Array || data instanceof Uint8ClampedArray;
  const isSize = [width, height].every((side) => Number.isInteger(side) && side > 0);
  if (!isBytes || !isSize || data.length !== 4 * width * height) {
    throw new DecisorError("request", `images[${index}] must have a width, a height, and 4 bytes of data a pixel`);
  }
  return { width, height, rgba: new Uint8Array(data), orientation: decoded ? decoded.orientation : 1 };
}
