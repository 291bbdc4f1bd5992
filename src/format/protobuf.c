#include "format/protobuf.h"

enum { WIRE_VARINT = 0, WIRE_EIGHT_BYTES = 1, WIRE_COUNTED = 2, WIRE_FOUR_BYTES = 5 };

static bool damage_note(ProtoCursor *cursor)
{
    *cursor->is_damaged = true;
    return false;
}

static bool bytes_take(ProtoCursor *cursor, uint64_t length, Text *bytes)
{
    if (length > cursor->rest.length)
        return damage_note(cursor);
    *bytes = (Text){cursor->rest.data, (size_t)length};
    cursor->rest = (Text){bytes->data + bytes->length, cursor->rest.length - bytes->length};
    return true;
}

static bool varint_take(ProtoCursor *cursor, uint64_t *value)
{
    *value = 0;
    Text byte;
    for (unsigned shift = 0; shift < 64 && bytes_take(cursor, 1, &byte); shift += 7) {
        *value |= (uint64_t)(*byte.data & 0x7F) << shift;
        if (!(*byte.data & 0x80))
            return true;
    }
    return damage_note(cursor);
}

bool proto_next_varint(ProtoCursor *cursor, uint64_t *value)
{
    return cursor->rest.length > 0 && !*cursor->is_damaged && varint_take(cursor, value);
}

bool proto_next_field(ProtoCursor *cursor, ProtoField *field)
{
    uint64_t tag = 0;
    uint64_t length = 0;
    if (!proto_next_varint(cursor, &tag))
        return false;
    *field = (ProtoField){.number = tag >> 3};
    switch (tag & 7) {
    case WIRE_VARINT:
        return varint_take(cursor, &field->integer);
    case WIRE_EIGHT_BYTES:
        return bytes_take(cursor, 8, &field->bytes);
    case WIRE_FOUR_BYTES:
        return bytes_take(cursor, 4, &field->bytes);
    case WIRE_COUNTED:
        return varint_take(cursor, &length) && bytes_take(cursor, length, &field->bytes);
    default:
        return damage_note(cursor);
    }
}

size_t proto_count(ProtoCursor cursor, uint64_t number)
{
    size_t count = 0;
    for (ProtoField field; proto_next_field(&cursor, &field);)
        count += field.number == number;
    return count;
}
