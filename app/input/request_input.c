#include "input/request_input.h"

#include "cli/open_model.h"
#include "input/request_flags.h"

static bool files_read(RequestInput *input, const Arguments *arguments, Error *error)
{
    size_t count = argument_count(arguments, OPTION_IMAGE) + argument_count(arguments, OPTION_VIDEO);
    if (count == 0)
        return true;
    decisor_media *media = arena_array(&input->request.arena, decisor_media, count);
    input->files = arena_array(&input->request.arena, MediaFile, count);
    if (!media || !input->files)
        return fail_memory(error);
    input->api_request.media = media;
    input->api_request.media_count = count;
    for (const Argument *argument = arguments->items; argument < arguments->items + arguments->count; argument++) {
        if (argument->id != OPTION_IMAGE && argument->id != OPTION_VIDEO)
            continue;
        MediaFile *file = &input->files[input->file_count++];
        if (!media_file_read(file, argument->value, argument->id == OPTION_VIDEO, error))
            return fail_within(error, "--%s", option_specs[argument->id].name);
        if (!request_attach(&input->request, file->is_video, buffer_text(&file->bytes), error))
            return false;
        *media++ = (decisor_media){.size = sizeof *media,
                                   .data = file->bytes.data,
                                   .bytes = file->bytes.length,
                                   .kind = file->is_video ? DECISOR_VIDEO : DECISOR_IMAGE};
    }
    return true;
}

bool request_input_read(RequestInput *input, const Arguments *arguments, Error *error)
{
    if (!request_from_arguments(arguments, &input->body, &input->request, error))
        return false;
    input->api_request = request_of(buffer_text(&input->body));
    return files_read(input, arguments, error);
}

bool request_input_fail(const RequestInput *input, Error *error)
{
    for (size_t i = 0; i < input->request.attachment_count; i++) {
        const Attachment *attachment = &input->request.attachments[i];
        if (strncmp(error->message, attachment->label, strlen(attachment->label)) != 0)
            continue;
        for (size_t j = 0; j < input->file_count; j++)
            if (input->files[j].bytes.data == attachment->bytes.data)
                return fail_within(error, "%s", input->files[j].name.text);
    }
    return false;
}

void request_input_free(RequestInput *input)
{
    for (size_t i = 0; i < input->file_count; i++)
        buffer_free(&input->files[i].bytes);
    request_free(&input->request);
    buffer_free(&input->body);
}
