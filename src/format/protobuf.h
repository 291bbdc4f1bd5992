/* Walks the fields of a protocol buffers message where it lies. Nothing is copied, and nothing outside it is read. */
#ifndef DECISOR_FORMAT_PROTOBUF_H
#define DECISOR_FORMAT_PROTOBUF_H

#include "base/buffer.h"

typedef struct {
    Text rest;
    bool *is_damaged; /* shared by a file's cursors; once it is set, they all end */
} ProtoCursor;

/* A varint's value is in `integer`; that of any other field in `bytes`, whose data is then not NULL. */
typedef struct {
    uint64_t number;
    uint64_t integer;
    Text bytes;
} ProtoField;

/* These are false at the end. */
bool proto_next_field(ProtoCursor *cursor, ProtoField *field);
bool proto_next_varint(ProtoCursor *cursor, uint64_t *value);

static inline ProtoCursor proto_enter(const ProtoCursor *outer, const ProtoField *field)
{
    return (ProtoCursor){field->bytes, outer->is_damaged};
}

/* How many of the fields that are left have this number. */
size_t proto_count(ProtoCursor cursor, uint64_t number);

#endif
