#include "family/chat_format.h"

#define LLAMA3_HEADER(role) "<|start_header_id|>" role "<|end_header_id|>"
#define LLAMA3_START "<|begin_of_text|>" LLAMA3_HEADER("system") "\n\n"
#define LLAMA3_CUTOFF "Cutting Knowledge Date: December 2023"

/* The first that matches is taken. */
static const ChatFormat formats[] = {
    {.markers = {"<|im_start|>", "<think>"},
     .before_system = "<|im_start|>system\n",
     .before_user = "<|im_end|>\n<|im_start|>user\n",
     .after_user = "<|im_end|>\n",
     .generation_prompt = "<|im_start|>assistant\n<think>\n\n</think>\n\n"},
    {.markers = {"<|im_start|>"},
     .before_system = "<|im_start|>system\n",
     .before_user = "<|im_end|>\n<|im_start|>user\n",
     .after_user = "<|im_end|>\n",
     .generation_prompt = "<|im_start|>assistant\n"},
    /* Llama 3.1 and later. The date is their templates' own default; today's would change the answers every day. */
    {.markers = {LLAMA3_HEADER("assistant"), LLAMA3_CUTOFF},
     .before_system = LLAMA3_START LLAMA3_CUTOFF "\nToday Date: 26 Jul 2024\n\n",
     .before_user = "<|eot_id|>" LLAMA3_HEADER("user") "\n\n",
     .after_user = "<|eot_id|>",
     .generation_prompt = LLAMA3_HEADER("assistant") "\n\n"},
    {.markers = {LLAMA3_HEADER("assistant")},
     .before_system = LLAMA3_START,
     .before_user = "<|eot_id|>" LLAMA3_HEADER("user") "\n\n",
     .after_user = "<|eot_id|>",
     .generation_prompt = LLAMA3_HEADER("assistant") "\n\n"},
};

const ChatFormat *const chatml_think_format = &formats[0];

const ChatFormat *chat_format_find(Text template)
{
    for (const ChatFormat *format = formats; format < formats + COUNT_OF(formats); format++)
        if (text_contains(template, format->markers[0]) &&
            (!format->markers[1] || text_contains(template, format->markers[1])))
            return format;
    return NULL;
}
