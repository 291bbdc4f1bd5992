/* Tensors as they lie in mapped files: little-endian, row-major, and not necessarily aligned. */
#ifndef DECISOR_FORMAT_TENSOR_H
#define DECISOR_FORMAT_TENSOR_H

#include "base/arena.h"
#include "base/file.h"

enum { TENSOR_MAX_RANK = 8 };

typedef enum { ELEMENT_F32, ELEMENT_BF16, ELEMENT_F16, ELEMENT_E4M3, ELEMENT_OTHER } ElementType;

typedef struct Tensor {
    const char *name;
    const char *file_name;
    const char *type_name;
    ElementType type;
    size_t rank;
    size_t shape[TENSOR_MAX_RANK];
    size_t elements;
    const char *data; /* in a file that is not mapped, NULL until tensor_load() */
    size_t bytes;
    size_t offset;          /* in such a file */
    const MappedFile *file; /* NULL when the data is a copy in memory */
    const float *bias;      /* of a matrix that has one; else NULL */

    /* Of a quantized matrix, whose shape and elements are those of the weights that it stands for; else NULL. */
    const struct Quantization *quantization;
    const struct Adapter *adapter; /* or NULL */
} Tensor;

/* LoRA: the matrix that counts is W + scale * up * down. Reading the tensor gives W alone; a backend merges. */
typedef struct Adapter {
    const Tensor *down; /* [rank][inputs] */
    const Tensor *up;   /* [outputs][rank] */
    float scale;
} Adapter;

/* Sorted by name. Starts zeroed. */
typedef struct {
    Tensor *tensors;
    size_t count;
} TensorSet;

/* Sorts the tensors, which must have distinct names, and makes them the set. */
bool tensor_set_make(Tensor *tensors, size_t count, TensorSet *set, Error *error);

const Tensor *tensor_find(const TensorSet *set, const char *name);
uint64_t tensor_set_elements(const TensorSet *set);

#define SHAPE(...) ((const size_t[TENSOR_MAX_RANK]){__VA_ARGS__})

/* The floating-point or quantized tensor `name`, whose shape must be the entries of `shape` before the first zero. */
const Tensor *tensor_require(const TensorSet *set, const char *name, const size_t shape[TENSOR_MAX_RANK], Error *error);

size_t element_bytes(ElementType type);
void elements_widen(ElementType type, const char *bytes, size_t count, float *values);

/* Widens `count` elements from element `first` on, through the mapping. */
void tensor_widen(const Tensor *tensor, size_t first, size_t count, float *values);

/* The same, without making the mapping resident: for scattered rows of a large table. */
bool tensor_read(const Tensor *tensor, size_t first, size_t count, float *values, Error *error);

/* Must come before tensor_widen(), or any use of `data`. It does nothing where the file is mapped. */
bool tensor_load(const Tensor *tensor, Error *error);

/* The tensor's own bytes, for good: where they are mapped, else a copy in `arena`. */
const char *tensor_bytes(const Tensor *tensor, Arena *arena, Error *error);

/* Makes it `bytes` bytes of the file, from `offset` on. */
static inline void tensor_place(Tensor *tensor, const MappedFile *file, size_t offset, size_t bytes)
{
    tensor->file = file;
    tensor->offset = offset;
    tensor->bytes = bytes;
    tensor->data = file->data ? file->data + offset : NULL;
}

/* Gives back the memory that loading or reading the tensor has taken. */
void tensor_release(const Tensor *tensor);

/* All of a small tensor, widened into `arena`. */
float *tensor_copy(const Tensor *tensor, Arena *arena, Error *error);

#endif
