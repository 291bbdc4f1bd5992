// The module's only C++, since C cannot catch what ggml's Vulkan backend throws.
#include "backend/ggml/guard.h"

#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <exception>
#include <ggml.h>

namespace
{

struct Guard {
    std::jmp_buf exit;
    GuardCause *cause;
};

// ggml's callbacks take no context of ours.
thread_local Guard *active = nullptr;

void cause_add(const char *text)
{
    char *cause = active->cause->text;
    size_t used = std::strlen(cause);
    text += std::strspn(text, " ");
    (void)std::snprintf(cause + used, sizeof(GuardCause) - used, "%s%.*s", used > 0 ? "; " : "",
                        static_cast<int>(std::strcspn(text, "\n")), text);
}

void on_log(ggml_log_level level, const char *text, void * /*context*/)
{
    if (active != nullptr && level == GGML_LOG_LEVEL_ERROR)
        cause_add(text);
}

// It jumps, where a throw would end the process: ggml also aborts from destructors.
void on_abort(const char *message)
{
    if (active == nullptr) { // another user of ggml, whose process is about to end
        (void)std::fprintf(stderr, "%s\n", message);
        return;
    }
    const char *name = message + std::strcspn(message, ":");
    while (name > message && name[-1] != '/')
        name--;
    cause_add(name);
    std::longjmp(active->exit, 1); // NOLINT(cert-err52-cpp)
}

bool work_try(void (*work)(void *), void *context)
{
    try {
        work(context);
        return true;
    } catch (const std::exception &exception) {
        cause_add(exception.what());
    } catch (...) {
        cause_add("an unknown exception");
    }
    return false;
}

} // namespace

void guard_install(void)
{
    ggml_log_set(on_log, nullptr);
    ggml_set_abort_callback(on_abort);
}

bool guard_run(void (*work)(void *context), void *context, GuardCause *cause)
{
    Guard *const outer = active;
    Guard guard;
    guard.cause = cause;
    cause->text[0] = '\0';
    active = &guard;
    volatile bool is_whole = false;
    if (setjmp(guard.exit) == 0) // NOLINT(cert-err52-cpp)
        is_whole = work_try(work, context);
    active = outer;
    return is_whole;
}

void guard_clear_log(void)
{
    active->cause->text[0] = '\0';
}

void guard_stop_if_logged(void)
{
    if (active->cause->text[0] != '\0')
        std::longjmp(active->exit, 1); // NOLINT(cert-err52-cpp)
}
