#include "commands/eval/plots.h"

#include <math.h>

enum { SIDE = 240, LEFT = 48, TOP = 10, CURVE_POINTS = 200 };

static double x_of(double share)
{
    return LEFT + share * SIDE;
}

static double y_of(double share)
{
    return TOP + (1 - share) * SIDE;
}

static void line_draw(Buffer *page, const char *style, double x1, double y1, double x2, double y2)
{
    buffer_printf(page, "<line class=\"%s\" x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\"/>", style, x_of(x1),
                  y_of(y1), x_of(x2), y_of(y2));
}

static void axes_draw(Buffer *page, const char *across, const char *up)
{
    buffer_printf(page, "<svg viewBox=\"0 0 305 292\" role=\"img\" aria-label=\"%s by %s\">", up, across);
    for (int percent = 0; percent <= 100; percent += 25) {
        double share = percent / 100.0;
        line_draw(page, "grid", share, 0, share, 1);
        line_draw(page, "grid", 0, share, 1, share);
        buffer_printf(page, "<text x=\"%.0f\" y=\"%d\">%d%%</text><text class=\"left\" x=\"%d\" y=\"%.0f\">%d%%</text>",
                      x_of(share), TOP + SIDE + 15, percent, LEFT - 5, y_of(share) + 4, percent);
    }
    buffer_printf(page,
                  "<text x=\"%.0f\" y=\"%d\">%s</text><text transform=\"translate(10 %.0f) rotate(-90)\">%s</text>",
                  x_of(0.5), TOP + SIDE + 34, across, y_of(0.5), up);
}

void reliability_draw(const Metrics *metrics, Buffer *page)
{
    axes_draw(page, "Probability of the top answer", "Share that is right");
    line_draw(page, "guide", 0, 0, 1, 1);
    for (const Bin *bin = metrics->bins; bin < metrics->bins + BINS; bin++) {
        if (bin->count == 0)
            continue;
        double count = (double)bin->count;
        double said = bin->probability_sum / count;
        double right = (double)bin->right / count;
        buffer_printf(page,
                      "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%.1f\"><title>%zu questions: %.0f%% sure, %.0f%% "
                      "right</title></circle>",
                      x_of(said), y_of(right), 2 + 9 * sqrt(count / (double)metrics->answered), bin->count, said * 100,
                      right * 100);
    }
    buffer_append_string(page, "</svg>\n");
}

void coverage_draw(const Metrics *metrics, double wanted_accuracy, Buffer *page)
{
    axes_draw(page, "Questions covered, surest first", "Their accuracy");
    line_draw(page, "guide", 0, wanted_accuracy, 1, wanted_accuracy);
    buffer_append_string(page, "<polyline points=\"");
    for (size_t count = 1, right = 0; count <= metrics->answered; count++) {
        right += metrics->predictions[count - 1].is_right;
        if (count % divide_up(metrics->answered, CURVE_POINTS) == 0 || count == metrics->answered)
            buffer_printf(page, "%.1f,%.1f ", x_of((double)count / (double)metrics->questions),
                          y_of((double)right / (double)count));
    }
    buffer_append_string(page, "\"/>");
    if (!isnan(metrics->threshold))
        buffer_printf(page, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"5\"><title>Threshold %.4f</title></circle>",
                      x_of(metrics->coverage), y_of(metrics->covered_accuracy), metrics->threshold);
    buffer_append_string(page, "</svg>\n");
}
