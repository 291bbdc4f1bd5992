#include "input/request_input.h"

static bool files_read(Inquiry *inquiry, const Arguments *arguments, Error *error)
{
    size_t count = argument_count(arguments, OPTION_IMAGE) + argument_count(arguments, OPTION_VIDEO);
    if (count == 0)
        return true;
    decisor_media *media = arena_array(&inquiry->request.arena, decisor_media, count);
    inquiry->files = arena_array(&inquiry->request.arena, MediaFile, count);
    if (!media || !inquiry->files)
        return fail_memory(error);
    inquiry->call.media = media;
    inquiry->call.media_count = count;
    for (const Argument *argument = arguments->items; argument < arguments->items + arguments->count; argument++) {
        if (argument->id != OPTION_IMAGE && argument->id != OPTION_VIDEO)
            continue;
        MediaFile *file = &inquiry->files[inquiry->file_count++];
        if (!media_file_read(file, argument->value, argument->id == OPTION_VIDEO, error))
            return fail_within(error, "--%s", option_specs[argument->id].name);
        if (!request_attach(&inquiry->request, file->is_video, buffer_text(&file->bytes), error))
            return false;
        *media++ = (decisor_media){.size = sizeof *media,
                                   .data = file->bytes.data,
                                   .bytes = file->bytes.length,
                                   .kind = file->is_video ? DECISOR_VIDEO : DECISOR_IMAGE};
    }
    return true;
}

bool inquiry_read(Inquiry *inquiry, const Arguments *arguments, Error *error)
{
    if (!request_from_arguments(arguments, &inquiry->body, &inquiry->request, error))
        return false;
    inquiry->call = request_of(buffer_text(&inquiry->body));
    return files_read(inquiry, arguments, error);
}

const char *inquiry_source(const Inquiry *inquiry, const Attachment *attachment)
{
    for (size_t i = 0; i < inquiry->file_count; i++)
        if (inquiry->files[i].bytes.data == attachment->bytes.data)
            return inquiry->files[i].name.text;
    return attachment->label;
}

bool inquiry_fail(const Inquiry *inquiry, Error *error)
{
    for (size_t i = 0; i < inquiry->request.attachment_count; i++) {
        const Attachment *attachment = &inquiry->request.attachments[i];
        const char *source = inquiry_source(inquiry, attachment);
        if (source != attachment->label && strncmp(error->message, attachment->label, strlen(attachment->label)) == 0)
            return fail_within(error, "%s", source);
    }
    return false;
}

void inquiry_free(Inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->file_count; i++)
        buffer_free(&inquiry->files[i].bytes);
    request_free(&inquiry->request);
    buffer_free(&inquiry->body);
}
