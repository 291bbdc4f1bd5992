#include "commands/eval/report.h"

#include "base/decimal.h"
#include "commands/eval/confusion.h"
#include "commands/eval/plots.h"
#include "commands/eval/summary.h"
#include "embedded.h"
#include "protocol/answer.h"

enum { MISTAKES_SHOWN = 20 };

void html_write(Buffer *page, Text text)
{
    for (const char *at = text.data; at < text.data + text.length; at++) {
        if (*at && strchr("&<>\"'", *at))
            buffer_printf(page, "&#%d;", *at);
        else
            buffer_append(page, (uint8_t)*at < ' ' ? " " : at, 1);
    }
}

static void row_write(void *context, const char *title, const MetricText *cells, size_t count)
{
    Buffer *page = context;
    buffer_printf(page, "<tr><th colspan=\"%zu\" class=\"%s\">", cells ? 1 : count + 1,
                  !cells          ? "part"
                  : *title == ' ' ? "minor"
                                  : "major");
    html_write(page, text_of(title));
    buffer_append_string(page, "</th>");
    for (size_t i = 0; cells && i < count; i++)
        buffer_printf(page, "<td>%s</td>", cells[i].text);
    buffer_append_string(page, "</tr>\n");
}

static void table_write(const Evaluation *evaluation, const size_t *groups, size_t count, Buffer *page)
{
    buffer_append_string(page, "<h2>Figures</h2><table class=\"figures\"><tr><td></td>");
    for (size_t i = 0; i < count; i++)
        buffer_printf(page, "<th scope=\"col\">%s</th>", group_name(groups[i]));
    buffer_append_string(page, "</tr>\n");
    summary_list(evaluation, row_write, page);
    buffer_append_string(page, "</table>\n");
}

static void plots_write(const Evaluation *evaluation, const size_t *groups, size_t count, bool is_coverage,
                        Buffer *page)
{
    buffer_append_string(
        page, is_coverage ? "<h2>Coverage</h2><p>Accuracy if you act only on the surest answers. The dashed line is "
                            "the wanted accuracy, and the dot is the threshold that reaches it.</p>"
                          : "<h2>Reliability</h2><p>Dots on the dashed line are right as often as they say; below it, "
                            "the model is too sure. A larger dot holds more questions.</p>");
    buffer_append_string(page, "<div class=\"plots\">");
    for (size_t i = 0; i < count; i++) {
        buffer_printf(page, "<figure><figcaption>%s</figcaption>", group_name(groups[i]));
        if (is_coverage)
            coverage_draw(&evaluation->metrics[groups[i]], evaluation->wanted_accuracy, page);
        else
            reliability_draw(&evaluation->metrics[groups[i]], page);
        buffer_append_string(page, "</figure>");
    }
    buffer_append_string(page, "</div>\n");
}

static void mistakes_write(const Evaluation *evaluation, Buffer *page)
{
    const Metrics *metrics = &evaluation->metrics[ALL_TYPES];
    size_t shown = 0;
    buffer_append_string(
        page,
        "<h2>The most confident mistakes</h2><p>Check these labels first: some may be the ones that are wrong.</p>"
        "<div class=\"wide\"><table class=\"mistakes\"><tr><th>Row</th><th>Question</th><th>Label</th><th>Answer</th>"
        "<th>State</th><th>Probability</th></tr>\n");
    for (const Prediction *prediction = metrics->predictions;
         prediction < metrics->predictions + metrics->answered && shown < MISTAKES_SHOWN; prediction++) {
        if (prediction->is_right)
            continue;
        const EvalItem *item = &evaluation->labelled.items[prediction->item];
        const Example *example = &evaluation->labelled.examples[item->example];
        const Question *question = item->question;
        size_t best = answer_best(evaluation->run.probabilities[prediction->item], question->option_count);
        Text cells[] = {example->id, question->id, question->options[item->label].key, question->options[best].key,
                        example->state};
        for (size_t i = 0; i < COUNT_OF(cells); i++) {
            buffer_append_string(page, i ? "</td><td>" : "<tr><td>");
            html_write(page, cells[i]);
        }
        buffer_printf(page, "</td><td>%.3f</td></tr>\n", prediction->probability);
        shown++;
    }
    buffer_printf(page, "</table></div>%s\n", shown ? "" : "<p>There are none.</p>");
}

void report_write(const Evaluation *evaluation, Buffer *page)
{
    size_t groups[GROUP_COUNT];
    size_t count = groups_shown(evaluation, groups);
    buffer_printf(page,
                  "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">"
                  "<title>Decisor evaluation</title><style>\n%s</style>\n<h1>",
                  embedded_report_style.data);
    html_write(page, text_of(evaluation->run.name));
    buffer_printf(page, "</h1><p>At %s, on %s rows of ", evaluation->run.precision,
                  count_text(evaluation->labelled.example_count).text);
    const char *slash = strrchr(evaluation->labelled.name, '/');
    html_write(page, text_of(slash ? slash + 1 : evaluation->labelled.name));
    buffer_append_string(page, ". An unanswered question counts as wrong.</p>\n");
    table_write(evaluation, groups, count, page);
    if (evaluation->labelled.label_count > 0) {
        plots_write(evaluation, groups, count, false, page);
        plots_write(evaluation, groups, count, true, page);
        buffer_append_string(
            page, "<h2>Confusion</h2><p>Labels run down, and answers across. Of many options, those in the most "
                  "mistakes are shown.</p><div class=\"matrices\">");
        confusions_write(evaluation, page);
        buffer_append_string(page, "</div>\n");
        mistakes_write(evaluation, page);
    }
    buffer_append_string(page, "</html>\n");
}
