// Files in the origin's private file system; or where a page has none, in Blobs that last as long as the model.

/** @typedef {import("./messages").Disk} Disk */
/** @typedef {import("./messages").StoredFile} StoredFile */

const FOLDER = "decisor";
const WHOLE = ".whole"; // an empty file that vouches for its namesake
const STEP_BYTES = 1 << 23;
const scope = /** @type {any} */ (globalThis);

/**
 * @param {Blob} blob
 * @param {number} modified
 * @returns {StoredFile}
 */
function blobFile(blob, modified) {
  const reader = new scope.FileReaderSync();
  return {
    size: blob.size,
    modified,
    read(bytes, offset) {
      if (offset < 0 || offset + bytes.length > blob.size) throw new Error("past the end");
      for (let done = 0; done < bytes.length; done += STEP_BYTES) {
        const part = blob.slice(offset + done, offset + Math.min(done + STEP_BYTES, bytes.length));
        bytes.set(new Uint8Array(reader.readAsArrayBuffer(part)), done);
      }
    },
    close() {},
  };
}

/** @returns {Disk} */
function blobDisk() {
  /** @type {Map<string, Blob>} */
  const blobs = new Map();
  return {
    async open(name) {
      const blob = blobs.get(name);
      return blob ? blobFile(blob, 0) : null;
    },
    async create(name) {
      if (name.startsWith("derived-")) throw new Error("there is no storage");
      /** @type {Blob[]} */
      const parts = [];
      return {
        append: (bytes) => void parts.push(new Blob([bytes])),
        finish: async () => void blobs.set(name, new Blob(parts)),
        async abandon() {},
      };
    },
    remove: async (name) => void blobs.delete(name),
    list: async () => Array.from(blobs.keys()),
    exclusively: (work) => work(),
  };
}

/**
 * Some browsers let only one tab hold a file's handle. The others then read it as a Blob, which is slower.
 * @param {any} entry
 * @returns {Promise<StoredFile>}
 */
async function openEntry(entry) {
  const file = await entry.getFile();
  const handle = await entry.createSyncAccessHandle({ mode: "read-only" }).catch(() => null);
  if (!handle) return blobFile(file, file.lastModified);
  return {
    size: file.size,
    modified: file.lastModified,
    read(bytes, offset) {
      for (let done = 0; done < bytes.length;) {
        const count = handle.read(bytes.subarray(done, done + STEP_BYTES), { at: offset + done });
        if (count === 0) throw new Error("past the end");
        done += count;
      }
    },
    close: () => handle.close(),
  };
}

/**
 * @param {any} folder
 * @param {string} name
 * @returns {Promise<import("./messages").NewFile>}
 */
async function createEntry(folder, name) {
  const handle = await (await folder.getFileHandle(name, { create: true })).createSyncAccessHandle();
  let size = 0;
  handle.truncate(0);
  return {
    append(bytes) {
      for (let done = 0; done < bytes.length; done += STEP_BYTES) {
        const part = bytes.subarray(done, done + STEP_BYTES);
        if (handle.write(part, { at: size }) !== part.length) throw new Error("no room is left");
        size += part.length;
      }
    },
    async finish() {
      handle.flush();
      handle.close();
      await folder.getFileHandle(name + WHOLE, { create: true });
    },
    async abandon() {
      handle.close();
      await folder.removeEntry(name).catch(() => null);
    },
  };
}

/** @param {any} folder */
async function namesIn(folder) {
  /** @type {string[]} */
  const names = [];
  for await (const name of folder.keys()) names.push(name);
  return names;
}

/** @returns {Promise<Disk>} */
export async function openDisk() {
  /** @type {any} */
  let folder;
  try {
    folder = await (await navigator.storage.getDirectory()).getDirectoryHandle(FOLDER, { create: true });
  } catch (error) {
    return blobDisk();
  }
  const list = async () => (
    (await namesIn(folder)).filter((name) => name.endsWith(WHOLE)).map((name) => name.slice(0, -WHOLE.length))
  );
  return {
    open: (name) => folder.getFileHandle(name + WHOLE)
      .then(() => folder.getFileHandle(name)).then(openEntry, () => null),
    create: (name) => createEntry(folder, name),
    remove: (name) => folder.removeEntry(name + WHOLE).then(() => folder.removeEntry(name)),
    list,
    exclusively: (work) => navigator.locks.request(FOLDER, async () => {
      const whole = await list();
      for (const name of await namesIn(folder)) { // what a closed tab left half written
        if (!name.endsWith(WHOLE) && !whole.includes(name)) await folder.removeEntry(name).catch(() => null);
      }
      return work();
    }),
  };
}

/** The browser lets go of a stopped worker's files a moment later. */
export async function eraseDisk() {
  const root = navigator.storage && await navigator.storage.getDirectory().catch(() => null);
  for (let tries = 50; root; tries--) {
    try {
      return await root.removeEntry(FOLDER, { recursive: true });
    } catch (error) {
      if (error instanceof DOMException && error.name === "NotFoundError") return undefined;
      if (tries === 0) throw error;
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
  }
  return undefined;
}
