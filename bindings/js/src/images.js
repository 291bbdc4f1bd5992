// Images as RGB pixels. Files are left to the browser's decoders.

import { DecisorError, failureOf } from "./errors.js";

/** @param {string} text A data URL or base64. `atob` itself allows white space and missing padding. */
function blobOf(text) {
  const digits = text.replace(/^data:[^,]*,/i, "").replace(/-/g, "+").replace(/_/g, "/");
  return new Blob([Uint8Array.from(atob(digits), (letter) => letter.charCodeAt(0))]);
}

/**
 * @param {Blob | string} file
 * @returns {Promise<ImageData>}
 */
async function decode(file) {
  if (typeof createImageBitmap !== "function") throw new Error("here it must be pixels: {width, height, data}");
  const blob = typeof file === "string" ? blobOf(file) : file;
  const bitmap = await createImageBitmap(blob, { colorSpaceConversion: "none", premultiplyAlpha: "none" });
  const { width, height } = bitmap;
  const canvas = new (/** @type {any} */ (globalThis).OffscreenCanvas)(width, height).getContext("2d");
  canvas.drawImage(bitmap, 0, 0);
  bitmap.close();
  return canvas.getImageData(0, 0, width, height);
}

/**
 * @param {import("../index").ImageInput} image
 * @param {number} index
 * @returns {Promise<import("./messages").Pixels>}
 */
export async function pixelsOf(image, index) {
  const isFile = typeof image === "string" || image instanceof Blob;
  const { width, height, data } = !isFile ? Object(image) : await decode(image).catch((error) => {
    throw failureOf(error, "request", `images[${index}] cannot be decoded`);
  });
  const isBytes = data instanceof Uint8Array || data instanceof Uint8ClampedArray;
  const isSize = [width, height].every((side) => Number.isInteger(side) && side > 0);
  if (!isBytes || !isSize || data.length !== 4 * width * height) {
    throw new DecisorError("request", `images[${index}] must have a width, a height, and 4 bytes of data a pixel`);
  }
  const rgb = new Uint8Array(3 * width * height);
  for (let from = 0, to = 0; to < rgb.length; from += 4, to += 3) {
    rgb[to] = data[from];
    rgb[to + 1] = data[from + 1];
    rgb[to + 2] = data[from + 2];
  }
  return { width, height, rgb };
}
