/* An Aho-Corasick automaton over the reversed references. Run backwards over a text, it knows at each position the
 * longest reference that starts there. */
#include "protocol/references.h"

#include <stdlib.h>

/* Stands for an ending that some references share. Node 0 is the empty one. */
typedef struct ReferenceNode {
    uint32_t first_child, child_count; /* children are adjacent, in the order of their bytes */
    uint32_t fallback;                 /* the longest start of this ending that is a node too */
    uint32_t longest;                  /* the longest reference that this ending starts with: its index plus 1, or 0 */
    uint32_t depth;
    uint32_t first_key, end_key; /* the sorted keys that have this ending */
    uint8_t byte;
} ReferenceNode;

typedef struct {
    Text text;
    uint32_t index;
} ReferenceKey;

static uint8_t byte_from_end(const ReferenceKey *key, size_t depth)
{
    return (uint8_t)key->text.data[key->text.length - 1 - depth];
}

static int endings_compare(const void *left_key, const void *right_key)
{
    const ReferenceKey *left = left_key, *right = right_key;
    for (size_t depth = 0; depth < size_min(left->text.length, right->text.length); depth++)
        if (byte_from_end(left, depth) != byte_from_end(right, depth))
            return byte_from_end(left, depth) - byte_from_end(right, depth);
    return (int)left->text.length - (int)right->text.length;
}

static uint32_t child_find(const ReferenceNode *nodes, uint32_t parent, uint8_t byte)
{
    uint32_t low = nodes[parent].first_child, high = low + nodes[parent].child_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (nodes[middle].byte == byte)
            return middle;
        if (nodes[middle].byte < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

static uint32_t node_step(const ReferenceNode *nodes, uint32_t node, uint8_t byte)
{
    uint32_t child = child_find(nodes, node, byte);
    while (!child && node) {
        node = nodes[node].fallback;
        child = child_find(nodes, node, byte);
    }
    return child;
}

/* Every shallower node must have its children already. Returns the new number of nodes. */
static uint32_t children_add(ReferenceNode *nodes, uint32_t count, uint32_t index, const ReferenceKey *keys)
{
    ReferenceNode *parent = &nodes[index];
    parent->first_child = count;
    uint32_t key = parent->first_key + (keys[parent->first_key].text.length == parent->depth);
    while (key < parent->end_key) {
        ReferenceNode child = {
            .depth = parent->depth + 1, .first_key = key, .byte = byte_from_end(&keys[key], parent->depth)};
        child.fallback = index ? node_step(nodes, parent->fallback, child.byte) : 0;
        child.longest = keys[key].text.length == child.depth ? keys[key].index + 1 : nodes[child.fallback].longest;
        while (key < parent->end_key && byte_from_end(&keys[key], parent->depth) == child.byte)
            key++;
        child.end_key = key;
        nodes[count++] = child;
    }
    parent->child_count = count - parent->first_child;
    return count;
}

bool references_index(References *references, const Json *object, Arena *arena, Error *error)
{
    size_t bytes = 0;
    for (size_t i = 0; i < object->count; i++)
        bytes += object->members[i].key.length;
    ReferenceKey *keys = arena_array(arena, ReferenceKey, object->count + 1);
    ReferenceNode *nodes = arena_array(arena, ReferenceNode, bytes + 1);
    if (!keys || !nodes)
        return fail_memory(error);
    for (uint32_t i = 0; i < object->count; i++)
        keys[i] = (ReferenceKey){object->members[i].key, i};
    qsort(keys, object->count, sizeof *keys, endings_compare);
    nodes[0].end_key = (uint32_t)object->count;
    for (uint32_t index = 0, count = 1; index < count; index++)
        count = children_add(nodes, count, index, keys);
    *references = (References){object->members, nodes};
    return true;
}

void reference_search_start(ReferenceSearch *search, const References *references, Text text)
{
    search->references = references;
    search->text = text;
    search->at = search->window_start = search->window_end = 0;
}

static void window_fill(ReferenceSearch *search)
{
    const ReferenceNode *nodes = search->references->nodes;
    search->window_start = search->at;
    search->window_end = size_min(search->at + REFERENCE_WINDOW, search->text.length);
    uint32_t node = 0;
    for (size_t at = size_min(search->window_end + MAX_REFERENCE_BYTES, search->text.length); at > search->at; at--) {
        node = node_step(nodes, node, (uint8_t)search->text.data[at - 1]);
        if (at <= search->window_end)
            search->longest[at - 1 - search->window_start] = nodes[node].longest;
    }
}

bool reference_search_next(ReferenceSearch *search, Occurrence *occurrence)
{
    for (; search->at < search->text.length; search->at++) {
        if (search->at >= search->window_end)
            window_fill(search);
        uint32_t found = search->longest[search->at - search->window_start];
        if (found) {
            *occurrence =
                (Occurrence){found - 1, search->at, search->at + search->references->members[found - 1].key.length};
            search->at = occurrence->end;
            return true;
        }
    }
    return false;
}
