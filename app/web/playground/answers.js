// Draws a response.

import { find, fromTemplate, page, part } from "./page.js";

/** @typedef {import("./types").Answer} Answer */
/** @typedef {import("./types").Decision} Decision */
/** @typedef {import("./types").Question} Question */
/** @typedef {import("./types").Timing} Timing */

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
export function showDecision(questions, decision, timings) {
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
