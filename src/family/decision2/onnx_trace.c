/* Exporters keep the names of norms but not those of linear weights, so each matrix is found by where data flows from
 * the norms. The order of nodes would not do: keys and values, or gate and up, could be swapped unnoticed. */
#include <stdio.h>

#include "family/decision2/onnx_trace.h"
#include "format/format.h"

enum { MAX_LAYERS = 1 << 10, LAYER_WEIGHTS = 11, OTHER_WEIGHTS = 12, MAX_FED = 3, MAX_STEPS = 1 << 24 };

/* After the first failure every look-up gives NULL, so a layer reads as a plain list of its weights. */
typedef struct {
    OnnxModel *model;
    const OnnxGraph *graph;
    const OnnxNode **found; /* what the last walk came to */
    size_t found_count;
    size_t *last_walk; /* for each node, the number of the last walk that came to it */
    size_t walks, steps;
    char prefix[32];
    bool is_in_head, failed;
    Arena *arena;
    Error *error;
} Tracer;

typedef bool (*NodeTest)(const OnnxNode *node);

static bool is_product(const OnnxNode *node)
{
    return onnx_is(node, "MatMulNBits") || onnx_is(node, "MatMul") || onnx_is(node, "Gemm");
}

static bool is_projection(const OnnxGraph *graph, const OnnxNode *node)
{
    return is_product(node) && onnx_constant(graph, node, 1);
}

static bool keeps_values(const OnnxNode *node)
{
    return onnx_is(node, "Cast") || onnx_is(node, "Reshape") || onnx_is(node, "Unsqueeze") || onnx_is(node, "Identity");
}

static bool is_between_products(const OnnxNode *node)
{
    return !is_product(node) && !onnx_is(node, "Shape") && !onnx_is(node, "Size");
}

static void users_add(Tracer *tracer, const OnnxNode *node)
{
    for (size_t output = 0; output < node->output_count && tracer->steps < MAX_STEPS; output++) {
        size_t count = 0;
        const OnnxUse *uses = onnx_uses(tracer->graph, node->outputs[output], &count);
        tracer->steps += count + 1;
        for (size_t i = 0; i < count; i++) {
            size_t *last_walk = &tracer->last_walk[uses[i].node - tracer->graph->nodes];
            if (*last_walk != tracer->walks)
                tracer->found[tracer->found_count++] = uses[i].node;
            *last_walk = tracer->walks;
        }
    }
}

/* Finds the nodes that use `start`'s results, directly or through nodes that `passes` accepts. */
static void walk(Tracer *tracer, const OnnxNode *start, NodeTest passes)
{
    tracer->walks++;
    tracer->found_count = 0;
    if (start && !tracer->failed)
        users_add(tracer, start);
    for (size_t i = 0; i < tracer->found_count; i++)
        if (passes(tracer->found[i]))
            users_add(tracer, tracer->found[i]);
}

static void weight_miss(Tracer *tracer, const char *name)
{
    if (!tracer->failed)
        error_set(tracer->error, DECISOR_ERROR_MODEL,
                  "cannot find %s%s; the graph must be an unfused torch.onnx export of a Qwen3 Decision 2.0 model",
                  tracer->prefix, name);
    tracer->failed = true;
}

static OnnxWeight *weight_add(Tracer *tracer, const char *name, const OnnxConstant *constant)
{
    if (!constant || tracer->failed) {
        weight_miss(tracer, name);
        return NULL;
    }
    OnnxWeight *weight = &tracer->model->weights[tracer->model->weight_count++];
    *weight = (OnnxWeight){.name = name_join(tracer->arena, text_of(tracer->prefix), name),
                           .is_in_head = tracer->is_in_head,
                           .constant = constant,
                           .rows = 1,
                           .columns = constant->tensor.elements};
    return weight;
}

/* The export script chooses what comes before a parameter's name. */
static const OnnxConstant *parameter_find(const Tracer *tracer, const char *name)
{
    char ending[96];
    (void)snprintf(ending, sizeof ending, "%s%s", tracer->prefix, name);
    for (size_t i = 0; !tracer->failed && i < tracer->graph->constant_count; i++) {
        Text stem;
        if (name_ends_with(tracer->graph->constants[i].tensor.name, ending, &stem) &&
            (stem.length == 0 || stem.data[stem.length - 1] == '.'))
            return &tracer->graph->constants[i];
    }
    return NULL;
}

/* Gives the node of this operation that applies the vector. */
static const OnnxNode *norm_trace(Tracer *tracer, const char *name, const char *operation, size_t *width)
{
    const OnnxWeight *weight = weight_add(tracer, name, parameter_find(tracer, name));
    Text value = text_of(weight ? weight->constant->tensor.name : "");
    walk(tracer, &(OnnxNode){.outputs = &value, .output_count = 1}, keeps_values);
    for (size_t i = 0; weight && i < tracer->found_count; i++) {
        if (onnx_is(tracer->found[i], operation)) {
            *width = weight->columns;
            return tracer->found[i];
        }
    }
    weight_miss(tracer, name);
    return NULL;
}

static size_t attribute_size(const OnnxNode *node, const char *name)
{
    uint64_t size = onnx_integer(node, name, 0);
    return size <= 1 << 24 ? (size_t)size : 0;
}

/* Gives the number of outputs. */
static size_t matrix_add(Tracer *tracer, const char *name, const OnnxNode *node)
{
    OnnxWeight *weight = weight_add(tracer, name, node ? onnx_constant(tracer->graph, node, 1) : NULL);
    if (!weight || !node)
        return 0;
    const size_t *shape = weight->constant->tensor.shape;
    bool is_quantized = onnx_is(node, "MatMulNBits");
    bool outputs_first = onnx_integer(node, "transB", 0) != 0;
    weight->node = node;
    weight->rows = is_quantized ? attribute_size(node, "N") : shape[!outputs_first];
    weight->columns = is_quantized ? attribute_size(node, "K") : shape[outputs_first];
    return weight->rows;
}

/* The projections that take `source`'s result; all NULL unless there are exactly `count`. */
static void fed_find(Tracer *tracer, const OnnxNode *source, const OnnxNode *fed[MAX_FED], size_t count)
{
    size_t found = 0;
    walk(tracer, source, keeps_values);
    for (size_t i = 0; i < tracer->found_count; i++)
        if (is_projection(tracer->graph, tracer->found[i]) && found++ < count)
            fed[found - 1] = tracer->found[i];
    for (size_t i = 0; found != count && i < count; i++)
        fed[i] = NULL;
}

/* The only product that `start` reaches, with or without weights. */
static const OnnxNode *product_reach(Tracer *tracer, const OnnxNode *start)
{
    const OnnxNode *product = NULL;
    size_t count = 0;
    walk(tracer, start, is_between_products);
    for (size_t i = 0; i < tracer->found_count; i++) {
        if (is_product(tracer->found[i])) {
            product = tracer->found[i];
            count++;
        }
    }
    return count == 1 ? product : NULL;
}

static bool reaches(Tracer *tracer, const OnnxNode *start, const OnnxNode *end)
{
    walk(tracer, start, is_between_products);
    return end && tracer->last_walk[end - tracer->graph->nodes] == tracer->walks;
}

static bool feeds(Tracer *tracer, const OnnxNode *start, const char *operation)
{
    walk(tracer, start, keeps_values);
    for (size_t i = 0; i < tracer->found_count; i++)
        if (onnx_is(tracer->found[i], operation))
            return true;
    return false;
}

/* Of the two projections of `source`'s result, the one that feeds `operation` comes first. */
static void pair_find(Tracer *tracer, const OnnxNode *source, const char *operation, const OnnxNode *pair[MAX_FED])
{
    const OnnxNode *fed[MAX_FED] = {NULL};
    fed_find(tracer, source, fed, 2);
    bool second_feeds = feeds(tracer, fed[1], operation);
    bool is_clear = feeds(tracer, fed[0], operation) != second_feeds;
    pair[0] = is_clear ? fed[second_feeds] : NULL;
    pair[1] = is_clear ? fed[!second_feeds] : NULL;
}

static void attention_trace(Tracer *tracer)
{
    OnnxModel *model = tracer->model;
    const OnnxNode *fed[MAX_FED] = {NULL};
    fed_find(tracer, norm_trace(tracer, "input_layernorm.weight", "Mul", &model->hidden), fed, 3);
    const OnnxNode *query_norm = norm_trace(tracer, "self_attn.q_norm.weight", "Mul", &model->head_dim);
    const OnnxNode *key_norm = norm_trace(tracer, "self_attn.k_norm.weight", "Mul", &model->head_dim);
    const OnnxNode *query = NULL, *key = NULL, *value = NULL;
    for (size_t i = 0; i < 3; i++) {
        if (reaches(tracer, fed[i], query_norm))
            query = fed[i];
        else if (reaches(tracer, fed[i], key_norm))
            key = fed[i];
        else
            value = fed[i];
    }
    model->query_width = matrix_add(tracer, "self_attn.q_proj.weight", query);
    model->key_width = matrix_add(tracer, "self_attn.k_proj.weight", key);
    matrix_add(tracer, "self_attn.v_proj.weight", value);
    matrix_add(tracer, "self_attn.o_proj.weight", product_reach(tracer, product_reach(tracer, value)));
}

static void mlp_trace(Tracer *tracer)
{
    const OnnxNode *pair[MAX_FED];
    pair_find(tracer, norm_trace(tracer, "post_attention_layernorm.weight", "Mul", &tracer->model->hidden), "Sigmoid",
              pair);
    tracer->model->intermediate = matrix_add(tracer, "mlp.gate_proj.weight", pair[0]);
    matrix_add(tracer, "mlp.up_proj.weight", pair[1]);
    matrix_add(tracer, "mlp.down_proj.weight", product_reach(tracer, pair[1]));
}

static void embeddings_trace(Tracer *tracer)
{
    const OnnxGraph *graph = tracer->graph;
    for (const OnnxNode *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        bool gathers = onnx_is(node, "GatherBlockQuantized") || onnx_is(node, "Gather");
        const OnnxConstant *table = gathers ? onnx_constant(graph, node, 0) : NULL;
        OnnxWeight *weight = table && strstr(table->tensor.name, "embed_tokens")
                                 ? weight_add(tracer, "embed_tokens.weight", table)
                                 : NULL;
        if (weight) {
            bool counts_bytes = table->data_type == ONNX_U8 && onnx_integer(node, "bits", 4) == 4;
            weight->node = node;
            weight->rows = tracer->model->vocabulary = table->tensor.shape[0];
            weight->columns = table->tensor.shape[1] << counts_bytes;
            return;
        }
    }
    weight_miss(tracer, "embed_tokens.weight");
}

static void head_trace(Tracer *tracer)
{
    static const char *const biases[] = {"candidate_norm.bias", "query_norm.bias", "candidate_mlp.bias"};
    OnnxModel *model = tracer->model;
    const OnnxNode *pair[MAX_FED];
    tracer->is_in_head = true;
    pair_find(tracer, norm_trace(tracer, "candidate_norm.weight", "LayerNormalization", &model->hidden), "Mul", pair);
    model->readout_width = matrix_add(tracer, "key.weight", pair[0]);
    matrix_add(tracer, "candidate_mlp.weight", pair[1]);
    pair_find(tracer, norm_trace(tracer, "query_norm.weight", "LayerNormalization", &model->hidden), "Mul", pair);
    matrix_add(tracer, "query.weight", pair[0]);
    matrix_add(tracer, "query_mlp.weight", pair[1]);
    matrix_add(tracer, "scalar.weight", product_reach(tracer, pair[1]));
    for (size_t i = 0; i < COUNT_OF(biases); i++)
        weight_add(tracer, biases[i], parameter_find(tracer, biases[i]));
}

static bool architecture_check(const OnnxGraph *graph, Error *error)
{
    bool is_recurrent = false;
    for (size_t i = 0; i < graph->node_count; i++)
        is_recurrent |= onnx_is(&graph->nodes[i], "Conv") || onnx_is(&graph->nodes[i], "LinearAttention");
    for (size_t i = 0; i < graph->constant_count; i++)
        is_recurrent |= strstr(graph->constants[i].tensor.name, "linear_attn") != NULL;
    return !is_recurrent || fail(error, DECISOR_ERROR_MODEL, ONNX_QWEN3_5_REFUSAL);
}

/* A projection or a bias that was not accounted for would change the answers. */
static bool leftovers_check(const OnnxModel *model, Error *error)
{
    const OnnxGraph *graph = &model->graph;
    size_t projections = 0;
    size_t biases = 0;
    for (size_t i = 0; i < graph->node_count; i++)
        projections += is_projection(graph, &graph->nodes[i]);
    for (size_t i = 0; i < graph->constant_count; i++)
        biases += name_ends_with(graph->constants[i].tensor.name, ".bias", NULL);
    size_t wanted = 7 * model->layer_count + 5;
    return (projections == wanted && biases == 3) ||
           fail(error, DECISOR_ERROR_MODEL,
                "has %zu projections and %zu biases, but a Decision 2.0 model of %zu layers has %zu and 3", projections,
                biases, model->layer_count, wanted);
}

static bool model_trace(OnnxModel *model, Arena *arena, Error *error)
{
    const OnnxGraph *graph = &model->graph;
    for (size_t i = 0; i < graph->constant_count && model->layer_count < MAX_LAYERS; i++)
        model->layer_count += name_ends_with(graph->constants[i].tensor.name, ".input_layernorm.weight", NULL);
    model->weights = arena_array(arena, OnnxWeight, model->layer_count * LAYER_WEIGHTS + OTHER_WEIGHTS);
    Tracer tracer = {.model = model,
                     .graph = graph,
                     .found = arena_array(arena, const OnnxNode *, graph->node_count),
                     .last_walk = arena_array(arena, size_t, graph->node_count),
                     .arena = arena,
                     .error = error};
    if (arena->failed)
        return fail_memory(error);
    embeddings_trace(&tracer);
    norm_trace(&tracer, "norm.weight", "Mul", &model->hidden);
    for (size_t i = 0; i < model->layer_count; i++) {
        (void)snprintf(tracer.prefix, sizeof tracer.prefix, "layers.%zu.", i);
        attention_trace(&tracer);
        mlp_trace(&tracer);
    }
    tracer.prefix[0] = '\0';
    head_trace(&tracer);
    return !tracer.failed && (!arena->failed || fail_memory(error));
}

bool onnx_trace(OnnxModel *model, Arena *arena, Error *error)
{
    return (architecture_check(&model->graph, error) && model_trace(model, arena, error) &&
            leftovers_check(model, error)) ||
           fail_within(error, "%s", model->graph.file_name);
}
