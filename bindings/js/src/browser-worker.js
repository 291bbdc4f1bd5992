// A classic worker, because Emscripten's scripts are classic ones.

const serving = import("./worker.js").then(({ serve }) => serve((reply) => self.postMessage(reply)));

self.onmessage = ({ data }) => serving.then((obey) => obey(data), (error) => {
  self.postMessage({ kind: "crash", code: "network", message: `Decisor's scripts cannot be loaded (${error})` });
});
