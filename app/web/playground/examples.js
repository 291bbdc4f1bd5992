/** @typedef {import("./types").Draft} Draft */
/** @typedef {import("./types").Option} Option */
/** @typedef {import("./types").Question} Question */

/** @type {(id: string, instructions: string, options: Option[]) => Question} */
export const choice = (id, instructions, options) => ({ id, type: "choice", instructions, options });

/** @type {(id: string, instructions: string, yes?: string, no?: string) => Question} */
export const noul = (id, instructions, yes = "", no = "") => (
  { id, type: "noul", instructions, options: [["true", yes], ["false", no]] }
);

/** @type {(id: string, instructions: string, levels: string[]) => Question} */
export const score = (id, instructions, levels) => (
  { id, type: "score", instructions, options: levels.map((level, index) => [String(index), level]) }
);

/** @type {(Draft & {title: string})[]} */
export const EXAMPLES = [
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
