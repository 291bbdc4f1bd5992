/* Saved prefixes of earlier rows, for one model at one precision. The least recently used go first. Used by one thread.
 *
 * A saved prefix holds exactly what a pass would compute, so using one never changes an answer. */
#ifndef DECISOR_ENGINE_PREFIX_CACHE_H
#define DECISOR_ENGINE_PREFIX_CACHE_H

#include "engine/prefix_tree.h"

/* Starts zeroed but for the first three fields. */
typedef struct {
    Backend *backend;
    Precision precision;
    size_t budget_bytes;
    size_t used_bytes; /* those that are still being filled included */
    size_t count;
    struct PrefixEntry *entries; /* the most recently used first */
} PrefixCache;

typedef struct {
    Prefix *prefix; /* or NULL */
    size_t usable;  /* tokens that it spares */
    size_t matched; /* the most tokens that any entry has in common; a recurrent model cannot always use them */
} PrefixMatch;

PrefixMatch prefix_cache_find(const PrefixCache *cache, const Token *tokens, size_t count);

/* Room to save the prefix `tokens` in, already held. NULL when it is there already, or does not fit, or memory is
 * short: none of those is an error. */
Prefix *prefix_cache_reserve(PrefixCache *cache, const Token *tokens, size_t count);

/* A prefix that is held is not evicted. A reserved one becomes findable if it is released as filled, else it goes. */
void prefix_cache_hold(PrefixCache *cache, Prefix *prefix);
void prefix_cache_release(PrefixCache *cache, Prefix *prefix, bool is_filled);

/* Drops every prefix that is not held. */
void prefix_cache_clear(PrefixCache *cache);

#endif
