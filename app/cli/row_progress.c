#include "cli/row_progress.h"

#include <unistd.h>

#include "base/decimal.h"
#include "base/system.h"
#include "cli/terminal.h"

RowProgress row_progress_start(uint64_t rows, double share)
{
    double now = system_seconds();
    return (RowProgress){now, now, rows, share, false};
}

static void time_left_write(Buffer *text, double seconds)
{
    uint64_t whole = (uint64_t)(seconds + 0.5);
    if (whole >= 3600)
        buffer_printf(text, ", %s h %u min left", count_text(whole / 3600).text, (unsigned)(whole / 60 % 60));
    else
        buffer_printf(text, whole >= 90 ? ", %u min left" : ", %u s left",
                      (unsigned)(whole >= 90 ? (whole + 30) / 60 : whole));
}

void row_progress_show(RowProgress *progress, uint64_t rows, uint64_t failed, double share)
{
    double now = system_seconds();
    if (now < progress->shown_at + 0.25)
        return;
    bool is_terminal = isatty(STDERR_FILENO);
    if (!is_terminal && now < progress->shown_at + (progress->shown_at == progress->started_at ? 5 : 60))
        return;
    progress->shown_at = now;
    double seconds = now - progress->started_at;
    double rate = (double)(rows - progress->first_rows) / seconds;
    Buffer text = {0};
    buffer_printf(&text, "%s rows", count_text(rows).text);
    if (failed > 0)
        buffer_printf(&text, " (%s failed)", count_text(failed).text);
    buffer_printf(&text, ", %.*f a second", rate < 1 ? 2 : rate < 100, rate);
    if (share > progress->first_share && share <= 1) {
        buffer_printf(&text, ", %.0f%%", share * 100);
        time_left_write(&text, seconds * (1 - share) / (share - progress->first_share));
    }
    if (is_terminal)
        (void)fprintf(stderr, "\r%s\033[K", buffer_text(&text).data);
    else
        terminal_note("%s", buffer_text(&text).data);
    progress->is_drawn = is_terminal;
    buffer_free(&text);
}

void row_progress_end(RowProgress *progress)
{
    if (progress->is_drawn)
        (void)fputs("\r\033[K", stderr);
    progress->is_drawn = false;
}
