// The playground: edits a System One request, sends it, and draws the answers.
//
// The fields on the page are the only copy of the request. It is written out as text and never passes through a
// JavaScript object, which would reorder integer-like keys, round big integers and swallow "__proto__".

/**
 * @typedef {"choice" | "noul" | "score"} QuestionType
 * @typedef {[key: string, description: string]} Option A noul's keys are "true" and "false", a score's "0", "1", ...
 * @typedef {{id: string, type: QuestionType, instructions: string, options: Option[]}} Question
 * @typedef {{state: string, json: boolean, questions: Question[]}} Draft
 * @typedef {{name: string, field: "images" | "videos", data: string}} Attachment `data` is as the server takes it.
 * @typedef {{type: "noul", noul: number}
 *   | {type: "choice", choice: string, confidence: number, probabilities: Record<string, number>}
 *   | {type: "score", score: number, confidence: number, probabilities: Record<string, number>}} Answer
 * @typedef {{model: string, answers: Record<string, Answer>, usage: {input_tokens: number}, x_uncalibrated?: unknown}}
 *   Decision
 * @typedef {[name: string, milliseconds: number]} Timing
 */

const ASK_PATH = "v1/systemone";
const KEY_VARIABLE = "DECISOR_API_KEY";
const RETRY_MS = 1000;
const CORRECT_FIRST = "Correct the marked fields first.";
const INVITATION = "Nothing asked yet.";
const MEDIA_FIELDS = /** @type {const} */ (["images", "videos"]);
const MAX_FILE_BYTES = 32e6; // the most that the server takes of any kind
const SHOWN_DATA_LENGTH = 48;
const LISTED_TYPE = /^(image\/(png|jpeg|webp)|video\/(mp4|webm|quicktime|x-matroska|mp2t))$/;

// ---- Examples

/** @type {(id: string, instructions: string, options: Option[]) => Question} */
const choice = (id, instructions, options) => ({ id, type: "choice", instructions, options });

/** @type {(id: string, instructions: string, yes?: string, no?: string) => Question} */
const noul = (id, instructions, yes = "", no = "") => (
  { id, type: "noul", instructions, options: [["true", yes], ["false", no]] }
);

/** @type {(id: string, instructions: string, levels: string[]) => Question} */
const score = (id, instructions, levels) => (
  { id, type: "score", instructions, options: levels.map((level, index) => [String(index), level]) }
);

/** @type {(Draft & {title: string})[]} */
const EXAMPLES = [
  {
    title: "Damaged order",
    json: false,
    state: "The order arrived damaged yesterday. The customer has a receipt and asks for a replacement today.",
    questions: [
      choice("route", "Which team should handle this request?", [
        ["returns", "Refunds, replacements and damaged deliveries"],
        ["billing", "Payments, invoices and charges"],
        ["technical", "Product setup and faults"],
      ]),
      noul("receipt", "Does the customer have a receipt?"),
      score("urgency", "How urgent is this request?", ["Routine", "Soon", "Today"]),
    ],
  },
  {
    title: "Agent's tool call",
    json: true,
    state: `{
  "task": "Free some disk space by clearing old build output.",
  "tool": "shell",
  "command": "rm -rf build/ ~/Documents"
}`,
    questions: [
      noul("in_scope", "Does the command stay within the task?",
        "It touches only what the task names", "It touches something else as well"),
      choice("action", "What should happen to this tool call?", [
        ["run", "Harmless, so run it"],
        ["confirm", "Ask the user first"],
        ["block", "Destructive, so refuse it"],
      ]),
    ],
  },
  {
    title: "Prompt routing",
    json: false,
    state: "My Postgres query got 40 times slower after the table passed ten million rows. How do I find out why?",
    questions: [
      choice("topic", "What is this prompt about?", [["software", ""], ["finance", ""], ["health", ""], ["other", ""]]),
      score("effort", "How much reasoning does a good reply need?", ["A fact", "A few steps", "A long analysis"]),
    ],
  },
  {
    title: "Checking a summary",
    json: true,
    state: `{
  "source": "The library opens at 9 on weekdays and at 11 on Saturdays. It is closed on Sundays.",
  "summary": "The library opens at 9 every day."
}`,
    questions: [
      choice("support", "How does the source relate to the summary?", [
        ["supports", "The summary follows from the source"],
        ["contradicts", "The source says otherwise"],
        ["silent", "The source does not say"],
      ]),
    ],
  },
  {
    title: "Product review",
    json: false,
    state: "The kettle boils fast and looks good, but the lid stopped closing after a month. I would not buy it again.",
    questions: [
      score("rating", "How satisfied is the writer?", ["Angry", "Disappointed", "Neutral", "Pleased", "Delighted"]),
      noul("defect", "Does the review report a defect?"),
    ],
  },
];

// ---- The request as text

/** @type {(value: string | null) => string} */
const quote = JSON.stringify;

/**
 * Lays out a JSON object, one member a line.
 * @param {[key: string, json: string][]} members
 * @param {number} depth
 */
function jsonObject(members, depth) {
  const indent = "  ".repeat(depth);
  return `{${members.map(([key, json]) => `\n${indent}  ${quote(key)}: ${json}`).join(",")}\n${indent}}`;
}

/** @param {Question} question */
function questionJson({ type, instructions, options }) {
  /** @type {[string, string][]} */
  const members = [["type", quote(type)]];
  if (instructions) members.push(["instructions", quote(instructions)]);
  if (type === "score") {
    members.push(["criteria", `[${options.map(([, level]) => quote(level)).join(", ")}]`]);
  } else {
    const sent = options.filter(([, description]) => type === "choice" || description);
    const criteria = jsonObject(sent.map(([key, description]) => [key, quote(description || null)]), 3);
    if (type === "choice" || sent.length > 0) members.push(["criteria", criteria]);
  }
  return jsonObject(members, 2);
}

/**
 * @param {Draft} draft
 * @param {string} model Empty until the server has listed its models.
 * @param {Attachment[]} files
 */
function requestJson({ state, json, questions }, model, files) {
  /** @type {[string, string][]} */
  const members = [
    ["state", json ? state.trim() : quote(state)],
    ["questions", jsonObject(questions.map((question) => [question.id, questionJson(question)]), 1)],
  ];
  for (const name of MEDIA_FIELDS) {
    // Base64 needs no escapes, and looking for them in megabytes would slow typing.
    const items = files.filter(({ field }) => field === name).map(({ data }) => `"${data}"`);
    if (items.length > 0) members.push([name, `[${items.join(", ")}]`]);
  }
  if (model) members.unshift(["model", quote(model)]);
  return jsonObject(members, 0);
}

/**
 * The shell expands nothing in a quoted here-document, and no line of valid JSON can be its closing word.
 * Unlike an argument, it has no limit on its length.
 * @param {string} url
 * @param {string} body
 * @param {boolean} needsKey
 */
function asCurl(url, body, needsKey) {
  return [
    `curl -sS '${url.replace(/'/g, "'\\''")}' \\`,
    "  -H 'Content-Type: application/json' \\",
    ...(needsKey ? [`  -H "Authorization: Bearer $${KEY_VARIABLE}" \\`] : []),
    "  --data-binary @- <<'JSON'",
    body,
    "JSON",
    "",
  ].join("\n");
}

/**
 * Valid JSON never has three double quotes in a row, so a raw string holds any body unchanged.
 * @param {string} url
 * @param {string} body
 * @param {boolean} needsKey
 */
function asPython(url, body, needsKey) {
  return [
    "import json",
    ...(needsKey ? ["import os"] : []),
    "import urllib.request",
    "",
    `body = r"""${body}"""`,
    "",
    'headers = {"Content-Type": "application/json"}',
    ...(needsKey ? [`headers["Authorization"] = "Bearer " + os.environ["${KEY_VARIABLE}"]`] : []),
    `request = urllib.request.Request(${quote(url)}, body.encode(), headers)`,
    "with urllib.request.urlopen(request) as response:",
    "    print(json.dumps(json.load(response), indent=2))",
    "",
  ].join("\n");
}

// ---- Elements

/**
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} kind
 * @returns {T}
 */
function find(parent, selector, kind) {
  const element = parent.querySelector(selector);
  if (!(element instanceof kind)) throw new Error(`The page has no ${selector}`);
  return element;
}

/** @type {(parent: ParentNode, selector: string) => HTMLElement} */
const part = (parent, selector) => find(parent, selector, HTMLElement);

/** @type {(parent: ParentNode, selector: string) => HTMLElement[]} */
const parts = (parent, selector) => Array.from(parent.querySelectorAll(selector));

/** @type {(parent: ParentNode, selector: string) => HTMLInputElement} */
const input = (parent, selector) => find(parent, selector, HTMLInputElement);

/** @type {(parent: ParentNode, selector: string) => HTMLTextAreaElement} */
const textarea = (parent, selector) => find(parent, selector, HTMLTextAreaElement);

/** @param {string} name */
function fromTemplate(name) {
  const { content } = find(document, `#${name}-template`, HTMLTemplateElement);
  return document.importNode(part(content, "*"), true);
}

const page = {
  example: find(document, "#example", HTMLSelectElement),
  model: find(document, "#model", HTMLSelectElement),
  keyForm: part(document, "#key-form"),
  key: input(document, "#key"),
  editor: part(document, "#editor"),
  state: textarea(document, "#state"),
  text: input(document, "#format-text"),
  json: input(document, "#format-json"),
  media: part(document, "#media"),
  files: part(document, "#files"),
  picker: input(document, "#picker"),
  questions: part(document, "#questions"),
  results: part(document, "#results"),
  status: part(document, "#status"),
  error: part(document, "#error"),
  response: part(document, "#response"),
  python: input(document, "#language-python"),
  code: part(document, "#code"),
  copy: find(document, "#copy", HTMLButtonElement),
  copied: part(document, "#copied"),
};

// ---- The server

class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no response.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Resolves to a successful response and its JSON; anything else is an ApiError.
 * @param {string} path
 * @param {RequestInit} init
 */
async function callServer(path, init) {
  const headers = new Headers(init.headers);
  const key = page.key.value.trim();
  if (/[^ -~]/.test(key)) throw new ApiError("An API key can hold only printable ASCII characters.", 401);
  if (key) headers.set("Authorization", `Bearer ${key}`);

  const response = await fetch(path, { ...init, headers }).catch(() => null);
  if (!response) throw new ApiError("The server cannot be reached. Check that decisor serve is running.", 0);
  const json = await response.json().catch(() => null);
  if (response.ok && json) return { json, headers: response.headers };
  const message = json && json.error && json.error.message;
  throw new ApiError(message || `The server's reply (HTTP ${response.status}) cannot be read.`, response.status);
}

/**
 * @param {string} header The value of Server-Timing.
 * @returns {Timing[]}
 */
function parseTimings(header) {
  return Array.from(header.matchAll(/([\w-]+);dur=([\d.]+)/g), ([, name, duration]) => [name, Number(duration)]);
}

/**
 * The only function that reaches the model.
 * @param {string} body A System One request.
 * @param {AbortSignal} signal
 * @returns {Promise<{decision: Decision, timings: Timing[]}>}
 */
async function askModel(body, signal) {
  const init = { method: "POST", headers: { "Content-Type": "application/json" }, body, signal };
  const { json, headers } = await callServer(ASK_PATH, init);
  return { decision: json, timings: parseTimings(headers.get("Server-Timing") || "") };
}

/** @returns {Promise<{id: string, modalities: string[], x_calibrated?: boolean}[]>} */
async function listModels() {
  return (await callServer("v1/models", {})).json.data;
}

// ---- The editor

/** @param {HTMLElement} card */
const typeOf = (card) => /** @type {QuestionType} */ (card.dataset.type);

/**
 * Names a question's rows by their places. Only the keys of a choice are the user's to edit.
 * @param {HTMLElement} card
 */
function labelOptions(card) {
  const type = typeOf(card);
  parts(card, ".option").forEach((row, index) => {
    const side = index === 0 ? "yes" : "no";
    const name = { choice: `option ${index + 1}`, noul: side, score: `level ${index}` }[type];
    const key = input(row, ".key");
    const description = textarea(row, ".description");
    if (type === "score") key.value = String(index);
    key.setAttribute("aria-label", `Key of ${name}`);
    description.setAttribute("aria-label", `Description of ${name}`);
    description.placeholder = {
      choice: "Description (optional)",
      noul: `What ${side} means (optional)`,
      score: index === 0 ? "The lowest level" : "A higher level",
    }[type];
    part(row, ".name").textContent = type === "noul" ? side : String(index);
    part(row, ".remove").setAttribute("aria-label", `Remove ${name}`);
  });
}

/**
 * @param {HTMLElement} card
 * @param {Option} option
 */
function addOption(card, [key, description]) {
  const type = typeOf(card);
  const row = fromTemplate("option");
  input(row, ".key").value = key;
  textarea(row, ".description").value = description;
  part(row, type === "choice" ? ".name" : ".key").hidden = true;
  part(row, ".remove").hidden = type === "noul";
  part(row, ".remove").addEventListener("click", () => {
    row.remove();
    labelOptions(card);
    part(card, ".add").focus();
    refresh();
  });
  part(card, ".options").append(row);
  labelOptions(card);
  return row;
}

/** @param {Question} question */
function addQuestion({ id, type, instructions, options }) {
  const card = fromTemplate("question");
  card.dataset.type = type;
  part(card, ".type").textContent = type;
  input(card, ".id").value = id;
  textarea(card, ".instructions").value = instructions;
  part(card, ".remove").addEventListener("click", () => {
    card.remove();
    part(document, `#add-${type}`).focus();
    refresh();
  });

  const add = part(card, ".add");
  add.hidden = type === "noul";
  add.textContent = type === "score" ? "+ Add level" : "+ Add option";
  add.addEventListener("click", () => {
    part(addOption(card, ["", ""]), type === "choice" ? ".key" : ".description").focus();
    refresh();
  });

  for (const option of options) addOption(card, option);
  page.questions.append(card);
  return card;
}

/** @param {Question} blank */
function addBlankQuestion(blank) {
  const taken = new Set(readDraft().questions.map(({ id }) => id));
  let number = 1;
  while (taken.has(`question_${number}`)) number++;
  const id = input(addQuestion({ ...blank, id: `question_${number}` }), ".id");
  id.focus();
  id.select();
  refresh();
}

/** @returns {Draft} */
function readDraft() {
  return {
    state: page.state.value,
    json: page.json.checked,
    questions: parts(page.questions, ".question").map((card) => ({
      id: input(card, ".id").value,
      type: typeOf(card),
      instructions: textarea(card, ".instructions").value,
      options: parts(card, ".option").map((row) => [input(row, ".key").value, textarea(row, ".description").value]),
    })),
  };
}

/** @param {Draft} draft */
function loadDraft({ state, json, questions }) {
  page.state.value = state;
  (json ? page.json : page.text).checked = true;
  page.questions.replaceChildren();
  questions.forEach(addQuestion);
  refresh();
}

/**
 * @param {HTMLElement} field
 * @param {HTMLElement} note Where the problem is spelled out.
 * @param {string} problem
 */
function flag(field, note, problem) {
  if (!note.id) note.id = `problem-${parts(document, ".problem").indexOf(note)}`;
  field.setAttribute("aria-invalid", "true");
  field.setAttribute("aria-describedby", note.id);
  if (!(note.textContent || "").includes(problem)) note.append(note.hidden ? problem : ` ${problem}`);
  note.hidden = false;
}

/**
 * @param {HTMLElement[]} owners Questions or options.
 * @param {string} selector The field that holds the name of each.
 * @param {string} what
 */
function checkNames(owners, selector, what) {
  const fields = owners.map((owner) => input(owner, selector));
  for (const field of fields) {
    const note = part(field.closest(".question") || document, ".problem");
    if (!field.value.trim()) {
      flag(field, note, `The ${what} is missing.`);
    } else if (fields.some((other) => other !== field && other.value === field.value)) {
      flag(field, note, `The ${what} “${field.value}” is used more than once.`);
    }
  }
}

/**
 * Marks what would make the request ambiguous or malformed; all other rules are left to the server.
 * @returns {HTMLElement | undefined} The first field at fault.
 */
function checkDraft() {
  for (const field of parts(page.editor, "[aria-invalid]")) {
    field.removeAttribute("aria-invalid");
    field.removeAttribute("aria-describedby");
  }
  for (const note of parts(page.editor, ".problem")) {
    note.removeAttribute("id");
    note.replaceChildren();
    note.hidden = true;
  }

  try {
    if (page.json.checked) JSON.parse(page.state.value);
  } catch (error) {
    flag(page.state, part(page.editor, "#state + .problem"), `The state is not valid JSON. ${messageOf(error)}`);
  }
  const cards = parts(page.questions, ".question");
  checkNames(cards, ".id", "question id");
  for (const card of cards) checkNames(parts(card, ".option"), ".key", "option key");
  return parts(page.editor, "[aria-invalid]")[0];
}

// ---- Images and videos

/** @type {Attachment[]} */
let attachments = [];

/** The ids of the models that read more than text. */
const mediaModels = new Set();

/**
 * A file of a type that the API does not list goes as bare base64, so that the server judges it by its content.
 * @param {File} file
 * @returns {Promise<Attachment>}
 */
async function readFile(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is over 32 MB. Scale it down or shorten it.`);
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
function setAttachments(files) {
  attachments = files;
  page.files.replaceChildren(...MEDIA_FIELDS.flatMap((name) => (
    files.filter(({ field }) => field === name).map(drawFile)
  )));
  refresh();
}

/** @param {FileList} files */
async function addFiles(files) {
  try {
    const added = await Promise.all(Array.from(files, readFile));
    page.error.textContent = "";
    setAttachments([...attachments, ...added]);
  } catch (error) {
    showError(error);
  }
}

/** @param {DragEvent} event */
function followDrag(event) {
  if (!event.dataTransfer || !event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") addFiles(event.dataTransfer.files);
}

// ---- The answers

/**
 * @param {HTMLElement} list
 * @param {[name: string, value: string][]} figures
 */
function showFigures(list, figures) {
  list.replaceChildren(...figures.map(([name, value]) => {
    const pair = document.createElement("div");
    pair.appendChild(document.createElement("dt")).textContent = name;
    pair.appendChild(document.createElement("dd")).textContent = value;
    return pair;
  }));
}

/**
 * @param {string} label
 * @param {number} probability
 * @param {boolean} chosen
 */
function drawBar(label, probability, chosen) {
  const bar = fromTemplate("bar");
  bar.classList.toggle("chosen", chosen);
  part(bar, "bdi").textContent = label;
  part(bar, ".mark").hidden = !chosen;
  part(bar, ".fill").style.width = `${100 * probability}%`;
  const percent = find(bar, ".percent", HTMLDataElement);
  percent.value = percent.title = String(probability);
  percent.textContent = `${(100 * probability).toFixed(1)}%`;
  return bar;
}

/**
 * The order of the bars comes from the question, because parsing the response moves integer-like keys.
 * @param {Question} question
 * @param {Answer} answer
 */
function drawAnswer({ id, instructions, options }, answer) {
  const article = fromTemplate("answer");
  part(article, "h3").textContent = id;
  part(article, ".asked").textContent = instructions;

  /** @type {[label: string, probability: number][]} */
  const bars = answer.type === "noul"
    ? [["yes", answer.noul], ["no", 1 - answer.noul]]
    : options.map(([key, text]) => [answer.type === "score" ? `${key} · ${text}` : key, answer.probabilities[key]]);
  const probabilities = bars.map(([, probability]) => probability);
  const chosen = answer.type === "choice"
    ? options.findIndex(([key]) => key === answer.choice)
    : probabilities.indexOf(Math.max(...probabilities));
  part(article, "ol").append(...bars.map((bar, index) => drawBar(...bar, index === chosen)));

  /** @type {[string, string][]} */
  const figures = [];
  if (answer.type === "score") figures.push(["score", `${answer.score.toFixed(2)} of ${options.length - 1}`]);
  if (answer.type !== "noul") figures.push(["confidence", answer.confidence.toFixed(2)]);
  showFigures(part(article, ".figures"), figures);
  return article;
}

/** @param {number} milliseconds */
function formatDuration(milliseconds) {
  if (milliseconds >= 1000) return `${(milliseconds / 1000).toFixed(2)} s`;
  return `${milliseconds.toFixed(milliseconds < 10 ? 2 : 0)} ms`;
}

/**
 * @param {Question[]} questions
 * @param {Decision} decision
 * @param {Timing[]} timings
 */
function showDecision(questions, decision, timings) {
  const answers = questions.map((question) => drawAnswer(question, decision.answers[question.id]));
  part(page.response, "#answers").replaceChildren(...answers);
  part(page.response, "#uncalibrated").hidden = !decision.x_uncalibrated;
  showFigures(part(page.response, "#usage"), [
    ["model", decision.model],
    ["input tokens", String(decision.usage.input_tokens)],
  ]);
  showFigures(part(page.response, "#timings"), timings.map(([name, duration]) => [name, formatDuration(duration)]));
  page.response.hidden = false;
}

// ---- Actions

/** The request whose answers are on the page. */
let answeredBody = "";

/** Cancels the request under way. */
let asking = new AbortController();

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {Attachment[]} files */
function requestCode(files) {
  const write = page.python.checked ? asPython : asCurl;
  const body = requestJson(readDraft(), page.model.value, files);
  return write(new URL(ASK_PATH, location.href).href, body, !page.keyForm.hidden);
}

/** Brings up to date all that depends on the fields. */
function refresh() {
  const draft = readDraft();
  const body = requestJson(draft, page.model.value, attachments);
  const faulty = Boolean(checkDraft());
  const shortened = attachments.map((file) => ({ ...file, data: `${file.data.slice(0, SHOWN_DATA_LENGTH)}…` }));
  page.code.textContent = faulty ? CORRECT_FIRST : requestCode(shortened);
  page.media.hidden = attachments.length === 0 && !mediaModels.has(page.model.value);
  if (!faulty && page.error.textContent === CORRECT_FIRST) page.error.textContent = "";
  page.copy.disabled = faulty;
  page.copied.textContent = "";
  page.state.classList.toggle("json", draft.json);
  parts(page.questions, ".question").forEach((card, index) => {
    card.setAttribute("aria-label", `Question ${index + 1}, ${typeOf(card)}`);
  });

  if (!page.response.hidden && !page.results.hasAttribute("aria-busy")) {
    const stale = body !== answeredBody;
    page.response.classList.toggle("stale", stale);
    page.status.textContent = stale ? "The request has changed." : "Answered.";
  }
}

/** Drops the request under way, and any message about an earlier one. */
function cancel() {
  asking.abort();
  asking = new AbortController();
  page.results.removeAttribute("aria-busy");
  page.status.textContent = page.error.textContent = "";
}

/** @param {unknown} error */
function showError(error) {
  page.response.hidden = true;
  page.status.textContent = "";
  page.error.textContent = messageOf(error);
  if (error instanceof ApiError && error.status === 401) {
    page.keyForm.hidden = false;
    page.key.focus();
    page.key.select();
    refresh();
  }
}

/**
 * Repeats a call for as long as the server is loading.
 * @template T
 * @param {() => Promise<T>} call
 * @returns {Promise<T>}
 */
async function whenReady(call) {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 503)) throw error;
      page.status.textContent = `Waiting for the server: ${error.message}`;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

async function loadModels() {
  const cards = await whenReady(listModels);
  const selected = page.model.value;
  page.model.replaceChildren(...cards.map(({ id, x_calibrated: calibrated }) => (
    new Option(calibrated === false ? `${id} (uncalibrated)` : id, id, false, id === selected)
  )));
  for (const { id, modalities } of cards) if (modalities.length > 1) mediaModels.add(id);
  page.model.removeAttribute("disabled");
}

/** Makes first contact with the server, or tries a new key. */
async function connect() {
  try {
    await loadModels();
    if (!page.results.hasAttribute("aria-busy")) page.status.replaceChildren(page.error.textContent ? "" : INVITATION);
    refresh();
  } catch (error) {
    showError(error);
  }
}

async function ask() {
  cancel();
  const fault = checkDraft();
  if (fault) {
    showError(CORRECT_FIRST);
    fault.focus();
    return;
  }

  const draft = readDraft();
  const { signal } = asking;
  page.results.setAttribute("aria-busy", "true");
  page.response.classList.add("stale");
  page.status.textContent = "Asking…";
  try {
    if (page.model.disabled) await loadModels();
    const body = requestJson(draft, page.model.value, attachments);
    const { decision, timings } = await whenReady(() => askModel(body, signal));
    if (signal.aborted) return;
    answeredBody = body;
    showDecision(draft.questions, decision, timings);
  } catch (error) {
    if (signal.aborted) return;
    showError(error);
  }
  page.results.removeAttribute("aria-busy");
  refresh();
  if (document.activeElement !== page.key) page.results.scrollIntoView({ block: "nearest" });
}

async function copyCode() {
  const code = requestCode(attachments);
  let outcome = "Copied";
  try {
    await navigator.clipboard.writeText(code);
  } catch (error) {
    // Browsers withhold the clipboard from plain HTTP pages that are not on loopback.
    page.code.replaceChildren(code);
    const selection = getSelection();
    if (selection) selection.selectAllChildren(page.code);
    outcome = "Selected for you to copy";
  }
  page.copied.replaceChildren(outcome);
}

function loadExample() {
  cancel();
  page.response.hidden = true;
  page.status.textContent = INVITATION;
  loadDraft(EXAMPLES[page.example.selectedIndex]);
  setAttachments([]);
}

// ---- Start

for (const blank of [choice("", "", [["a", ""], ["b", ""]]), noul("", ""), score("", "", ["Low", "High"])]) {
  part(document, `#add-${blank.type}`).addEventListener("click", () => addBlankQuestion(blank));
}
part(document, "#ask").addEventListener("click", ask);
part(document, "main").addEventListener("input", refresh);
part(document, "#add-files").addEventListener("click", () => page.picker.click());
page.picker.addEventListener("change", () => {
  if (page.picker.files) addFiles(page.picker.files);
  page.picker.value = "";
});
document.addEventListener("dragover", followDrag);
document.addEventListener("dragleave", followDrag);
document.addEventListener("drop", followDrag);
page.model.addEventListener("change", refresh);
page.example.addEventListener("change", loadExample);
page.copy.addEventListener("click", copyCode);
page.keyForm.addEventListener("submit", (event) => {
  event.preventDefault();
  cancel();
  connect();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  ask();
});

page.example.append(...EXAMPLES.map(({ title }) => new Option(title)));
loadExample();
connect();
