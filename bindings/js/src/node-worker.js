import threads from "node:worker_threads";

import { serve } from "./worker.js";

threads.parentPort.on("message", serve((reply) => threads.parentPort.postMessage(reply)));
