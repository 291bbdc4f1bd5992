#include "cli/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/decimal.h"
#include "base/system.h"
#include "base/utf8.h"

/* Work that is over sooner than this shows no progress. */
static const double quiet_seconds = 0.25;

/* There is one standard error, so there is one progress line. */
static struct {
    char label[96];
    double started_at, drawn_at;
    bool is_announced, is_drawn;
} progress;

static struct {
    void (*take)(void *context, const char *message);
    void *context;
} diversion;

void terminal_divert_notes(void (*take)(void *context, const char *message), void *context)
{
    diversion.take = take;
    diversion.context = context;
}

void terminal_note(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (char *at = message; *at; at++) /* a message may quote a file, which must not drive the terminal */
        *at = (char)((unsigned char)*at < ' ' ? ' ' : *at);
    if (diversion.take)
        diversion.take(diversion.context, message);
    else
        (void)fprintf(stderr, "decisor: %s\n", message);
}

static bool locale_is_utf8(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && *value)
            return strcasestr(value, "utf-8") || strcasestr(value, "utf8");
    }
    return false;
}

void terminal_draw_bar(FILE *stream, double share, int width)
{
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    bool is_fine = locale_is_utf8();
    int filled = (int)(share * width * 8 + 0.5);
    for (int cell = 0; cell < width; cell++, filled -= 8) {
        int part = filled < 0 ? 0 : filled > 8 ? 8 : filled;
        (void)fputs(is_fine ? eighths[part] : part >= 4 ? "#" : " ", stream);
    }
}

void terminal_print_text(FILE *stream, Text text)
{
    for (size_t at = 0; at < text.length;) {
        uint32_t code_point = 0;
        size_t bytes = utf8_decode(text.data + at, text.length - at, &code_point);
        if (bytes == 0 || code_point < 0x20 || (code_point >= 0x7F && code_point < 0xA0))
            (void)fputc(' ', stream);
        else
            (void)fwrite(text.data + at, 1, bytes, stream);
        at += size_max(bytes, 1);
    }
}

const char *terminal_style(Style style)
{
    static const char *const codes[] = {"\033[0m", "\033[1m", "\033[2m", "\033[36m"};
    const char *no_color = getenv("NO_COLOR");
    const char *kind = getenv("TERM");
    bool is_plain = (no_color && *no_color) || (kind && strcmp(kind, "dumb") == 0) || !isatty(STDOUT_FILENO);
    return is_plain ? "" : codes[style];
}

void terminal_progress_end(void)
{
    if (progress.is_drawn)
        (void)fputs("\r\033[K", stderr);
    memset(&progress, 0, sizeof progress);
}

static void progress_draw(bool in_bytes, uint64_t done, uint64_t total)
{
    double share = total > 0 && done <= total ? (double)done / (double)total : 0;
    (void)fputs("\r", stderr);
    terminal_print_text(stderr, text_of(progress.label));
    (void)fputs(" [", stderr);
    terminal_draw_bar(stderr, share, 16);
    (void)fprintf(stderr, "] %3.0f%%", share * 100);
    if (in_bytes)
        (void)fprintf(stderr, " of %s", total ? bytes_text(total).text : "unknown size");
    (void)fputs("\033[K", stderr);
    progress.is_drawn = true;
}

void terminal_progress(void *context, const char *stage, const char *item, uint64_t done, uint64_t total)
{
    (void)context;
    bool is_packing = strcmp(stage, "pack") == 0;
    bool is_quantizing = strcmp(stage, "quantize") == 0;
    bool is_waiting = strcmp(stage, "wait") == 0;
    const char *verb = is_quantizing                    ? "quantizing:"
                       : is_waiting                     ? "the hub is busy; waiting for"
                       : is_packing                     ? "packing (first run only):"
                       : strcmp(stage, "download") == 0 ? "downloading"
                                                        : "verifying";
    const char *slash = strrchr(item, '/');
    char label[sizeof progress.label];
    (void)snprintf(label, sizeof label, "%s %.32s", verb, slash ? slash + 1 : item);
    double now = system_seconds();
    if (strcmp(label, progress.label) != 0) {
        memcpy(progress.label, label, sizeof label);
        progress.started_at = now;
        progress.is_announced = false;
    }
    bool is_quick = now < progress.started_at + quiet_seconds;
    if (!isatty(STDERR_FILENO)) {
        if (!is_quick && !progress.is_announced)
            terminal_note("%s", label);
        progress.is_announced = !is_quick;
    } else if ((!is_quick || progress.is_drawn || *verb == 'd') && (now >= progress.drawn_at + 0.1 || done == total)) {
        progress.drawn_at = now;
        progress_draw(!is_packing && !is_quantizing && !is_waiting, done, total);
    }
}

bool output_line(Buffer *text, Error *error)
{
    buffer_append_string(text, "\n");
    bool ok = buffer_check(text, error);
    if (ok && (fwrite(text->data, 1, text->length, stdout) != text->length || fflush(stdout) != 0))
        ok = fail_system(error, "cannot write to standard output");
    buffer_free(text);
    return ok;
}
