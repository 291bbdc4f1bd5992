// Browsers follow the EXIF orientation of some formats, and cannot be told not to. So it is taken out of the file, and
// the core turns the pixels.

const ORIENTATION = 0x112, SHORT = 3, LONG = 4, APP1 = 0xffe1, SCAN = 0xffda;

/** @typedef {{start: number, end: number, content: number}} Block */

/**
 * @param {DataView} view
 * @param {number} at
 * @param {string} mark
 */
function matches(view, at, mark) {
  return at + mark.length <= view.byteLength
    && [...mark].every((each, i) => view.getUint8(at + i) === each.charCodeAt(0));
}

/**
 * @param {DataView} view
 * @returns {Block | undefined}
 */
function findBlock(view) {
  const isPng = matches(view, 0, "\x89PNG"), isWebp = matches(view, 8, "WEBP"), isJpeg = matches(view, 0, "\xff\xd8");
  for (let start = 2; isJpeg && view.getUint16(start) !== SCAN;) {
    const end = view.getUint16(start) === 0xffff ? start + 1 : start + 2 + view.getUint16(start + 2);
    if (view.getUint16(start) === APP1 && matches(view, start + 4, "Exif\0\0")) {
      return { start, end, content: start + 4 };
    }
    start = end;
  }
  for (let start = isPng ? 8 : 12; (isPng || isWebp) && start + 8 <= view.byteLength;) {
    const length = isPng ? view.getUint32(start) : view.getUint32(start + 4, true);
    const end = start + 8 + length + (isPng ? 4 : length % 2);
    if (isPng ? matches(view, start + 4, "eXIf") : matches(view, start, "EXIF")) {
      return { start, end, content: start + 8 };
    }
    start = end;
  }
  return undefined;
}

/**
 * @param {DataView} view
 * @param {Block} block
 */
function readOrientation(view, { content }) {
  const start = matches(view, content, "Exif\0\0") ? content + 6 : content;
  const isLittle = matches(view, start, "II");
  const directory = start + view.getUint32(start + 4, isLittle);
  for (let count = view.getUint16(directory, isLittle), at = directory + 2; count > 0; count--, at += 12) {
    const type = view.getUint16(at + 2, isLittle);
    if (view.getUint16(at, isLittle) !== ORIENTATION || (type !== SHORT && type !== LONG)) continue;
    return type === SHORT ? view.getUint16(at + 8, isLittle) : view.getUint32(at + 8, isLittle);
  }
  return 1;
}

/**
 * @param {Uint8Array} bytes A PNG, JPEG or WebP file; any other is left as it is.
 * @returns {{file: Blob, orientation: number}}
 */
export function takeOrientation(bytes) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  try {
    const block = findBlock(view);
    const orientation = block ? readOrientation(view, block) : 1;
    if (block && orientation > 1 && orientation <= 8) {
      // A WebP file states its length, so there the chunk is only renamed.
      const filler = matches(view, block.start, "EXIF") ? ["JUNK", bytes.subarray(block.start + 4, block.end)] : [];
      return { file: new Blob([bytes.subarray(0, block.start), ...filler, bytes.subarray(block.end)]), orientation };
    }
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  return { file: new Blob([bytes]), orientation: 1 };
}
