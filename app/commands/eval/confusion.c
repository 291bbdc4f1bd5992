#include "commands/eval/confusion.h"

#include <stdlib.h>

#include "commands/eval/report.h"
#include "protocol/answer.h"

enum { MOST_MATRICES = 12, MOST_CLASSES = 16, OTHERS = MOST_CLASSES, UNANSWERED, SIDE };

typedef struct {
    Text title;
    const EvalItem *item;
    const double *probabilities;
} ConfusionEntry;

typedef struct {
    Text key;
    size_t mistakes, order;
} ConfusionClass;

typedef struct {
    const ConfusionClass *classes;
    size_t class_count;
    size_t counts[SIDE][SIDE]; /* by label, then answer */
} ConfusionMatrix;

static int entry_order(const void *first, const void *second)
{
    const ConfusionEntry *left = first, *right = second;
    int order = text_compare(left->title, right->title);
    return order ? order : (left->item > right->item) - (left->item < right->item);
}

static int class_order(const void *first, const void *second)
{
    const ConfusionClass *left = first, *right = second;
    if (left->mistakes != right->mistakes)
        return left->mistakes > right->mistakes ? -1 : 1;
    return (left->order > right->order) - (left->order < right->order);
}

static size_t class_index(const ConfusionClass *classes, size_t count, Text key)
{
    size_t index = 0;
    while (index < count && text_compare(classes[index].key, key) != 0)
        index++;
    return index;
}

static size_t answer_of(const ConfusionEntry *entry)
{
    return entry->probabilities ? answer_best(entry->probabilities, entry->item->question->option_count) : NO_LABEL;
}

/* In the question's order; but where there are too many to show, those in the most mistakes. */
static size_t classes_choose(const ConfusionEntry *entries, size_t entry_count, ConfusionClass classes[MAX_OPTIONS])
{
    size_t count = 0;
    for (const ConfusionEntry *entry = entries; entry < entries + entry_count; entry++) {
        const Question *question = entry->item->question;
        bool is_new = entry == entries || question != entry[-1].item->question;
        size_t answer = answer_of(entry);
        for (size_t i = 0; i < question->option_count; i++) {
            bool is_mistaken = answer != entry->item->label && (i == answer || i == entry->item->label);
            size_t index = is_new || is_mistaken ? class_index(classes, count, question->options[i].key) : MAX_OPTIONS;
            if (index == count && count < MAX_OPTIONS)
                classes[count++] = (ConfusionClass){question->options[i].key, 0, index};
            if (index < count)
                classes[index].mistakes += is_mistaken;
        }
    }
    if (count > MOST_CLASSES)
        qsort(classes, count, sizeof *classes, class_order);
    return size_min(count, MOST_CLASSES);
}

static size_t place_of(const ConfusionMatrix *matrix, const Question *question, size_t option)
{
    if (option == NO_LABEL)
        return UNANSWERED;
    size_t index = class_index(matrix->classes, matrix->class_count, question->options[option].key);
    return index < matrix->class_count ? index : OTHERS;
}

static size_t line_total(const ConfusionMatrix *matrix, size_t index, bool is_column)
{
    size_t total = 0;
    for (size_t i = 0; i < SIDE; i++)
        total += is_column ? matrix->counts[i][index] : matrix->counts[index][i];
    return total;
}

static bool is_shown(const ConfusionMatrix *matrix, size_t index, bool is_column)
{
    return index < matrix->class_count || line_total(matrix, index, is_column) > 0;
}

static void heading_write(const ConfusionMatrix *matrix, size_t index, Buffer *page)
{
    buffer_append_string(page, "<th><span>");
    html_write(page, index < matrix->class_count ? matrix->classes[index].key
                                                 : text_of(index == OTHERS ? "(others)" : "(unanswered)"));
    buffer_append_string(page, "</span></th>");
}

static void matrix_write(const ConfusionMatrix *matrix, Buffer *page)
{
    buffer_append_string(page, "<table class=\"matrix\"><tr><td></td>");
    for (size_t column = 0; column < SIDE; column++)
        if (is_shown(matrix, column, true))
            heading_write(matrix, column, page);
    for (size_t row = 0; row < SIDE; row++) {
        if (!is_shown(matrix, row, false))
            continue;
        buffer_append_string(page, "</tr>\n<tr>");
        heading_write(matrix, row, page);
        for (size_t column = 0; column < SIDE; column++) {
            size_t count = matrix->counts[row][column];
            const char *style = count == 0 ? "none" : row != column ? "wrong" : row == OTHERS ? "mixed" : "right";
            if (is_shown(matrix, column, true))
                buffer_printf(page, "<td class=\"%s\" style=\"--share:%.2f\">%zu</td>", style,
                              (double)count / (double)size_max(line_total(matrix, row, false), 1), count);
        }
    }
    buffer_append_string(page, "</tr></table>");
}

static void confusion_write(const ConfusionEntry *entries, size_t count, Buffer *page)
{
    ConfusionClass classes[MAX_OPTIONS];
    ConfusionMatrix matrix = {classes, classes_choose(entries, count, classes), {{0}}};
    for (const ConfusionEntry *entry = entries; entry < entries + count; entry++) {
        const Question *question = entry->item->question;
        matrix.counts[place_of(&matrix, question, entry->item->label)][place_of(&matrix, question, answer_of(entry))]++;
    }
    buffer_append_string(page, "<figure><figcaption>");
    html_write(page, entries->title);
    buffer_append_string(page, "</figcaption>");
    matrix_write(&matrix, page);
    buffer_append_string(page, "</figure>\n");
}

void confusions_write(const Evaluation *evaluation, Buffer *page)
{
    const LabelledSet *labelled = &evaluation->labelled;
    ConfusionEntry *entries = calloc(labelled->label_count, sizeof *entries);
    size_t count = 0;
    for (size_t i = 0; entries && i < labelled->item_count; i++) {
        const EvalItem *item = &labelled->items[i];
        Text title = item->question->type == QUESTION_NOUL ? text_of("All nouls") : item->question->id;
        if (item->label != NO_LABEL)
            entries[count++] = (ConfusionEntry){title, item, evaluation->run.probabilities[i]};
    }
    if (entries)
        qsort(entries, count, sizeof *entries, entry_order);
    size_t matrices = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && text_compare(entries[end].title, entries[first].title) == 0)
            end++;
        if (matrices++ < MOST_MATRICES)
            confusion_write(entries + first, end - first, page);
    }
    if (matrices > MOST_MATRICES)
        buffer_printf(page, "<p>%zu more questions are not shown.</p>\n", matrices - MOST_MATRICES);
    page->failed |= !entries;
    free(entries);
}
