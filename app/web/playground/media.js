// Images and videos.

import { announceChange, fromTemplate, page, part, showError } from "./page.js";
import { MEDIA_FIELDS } from "./request.js";

/** @typedef {import("./types").Attachment} Attachment */

const MAX_FILE_BYTES = 64 << 20; // the most that the server takes of any kind
const LISTED_TYPE = /^(image\/(png|jpeg|webp|avif|gif|bmp)|video\/(mp4|webm|quicktime|x-matroska|mp2t))$/;

/** @type {Attachment[]} */
export let attachments = [];

/**
 * A file of a type that the API does not list goes as bare base64, so that the server judges it by its content.
 * @param {File} file
 * @returns {Promise<Attachment>}
 */
async function readFile(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is over 64 MiB. Scale it down or shorten it.`);
  const reader = new FileReader();
  await new Promise((resolve) => {
    reader.onloadend = resolve;
    reader.readAsDataURL(file);
  });
  const [, base64] = String(reader.result).split(";base64,");
  if (!base64) throw new Error(`${file.name} is empty, or cannot be read.`);
  const isVideo = file.type.startsWith("video/") || /\.(mkv|m2?ts|ts)$/i.test(file.name);
  const head = LISTED_TYPE.test(file.type) ? `data:${file.type};base64,` : "";
  return { name: file.name, field: isVideo ? "videos" : "images", data: head + base64 };
}

/**
 * @param {Attachment} attachment
 * @param {number} index Among its kind, which is how the server's messages name it.
 */
function drawFile(attachment, index) {
  const { name, field, data } = attachment;
  const row = fromTemplate("file");
  const picture = data.startsWith("data:image/") && Object.assign(new Image(), { src: data, alt: "" });
  part(row, ".preview").append(picture || (field === "videos" ? "▶" : "?"));
  part(row, "bdi").textContent = name;
  part(row, ".place").textContent = `${field}[${index}]`;
  part(row, ".remove").setAttribute("aria-label", `Remove ${name}`);
  part(row, ".remove").addEventListener("click", () => {
    setAttachments(attachments.filter((other) => other !== attachment));
    part(page.media, "#add-files").focus();
  });
  return row;
}

/** @param {Attachment[]} files */
export function setAttachments(files) {
  attachments = files;
  page.files.replaceChildren(...MEDIA_FIELDS.flatMap((name) => (
    files.filter(({ field }) => field === name).map(drawFile)
  )));
  announceChange();
}

/** @param {FileList} files */
export async function addFiles(files) {
  try {
    const added = await Promise.all(Array.from(files, readFile));
    page.error.textContent = "";
    setAttachments([...attachments, ...added]);
  } catch (error) {
    showError(error);
  }
}

/** @param {DragEvent} event */
export function followDrag(event) {
  if (!event.dataTransfer || !event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") addFiles(event.dataTransfer.files);
}
