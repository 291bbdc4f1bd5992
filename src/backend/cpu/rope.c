/* Rotary positions. Frequencies and angles are rounded to FP32, as the reference's are: in double they would drift from
 * it at long lengths. */
#include "backend/cpu/rope.h"

bool rope_init(Cpu *cpu, Error *error)
{
    const Backbone *backbone = cpu->backbone;
    size_t pairs = backbone->rope.dims / 2;
    bool is_grid = backbone->rope.kind == ROPE_GRID;
    size_t per_axis = is_grid ? pairs / 2 : pairs;
    cpu->frequencies = arena_array(&cpu->arena, float, pairs);
    cpu->axes = arena_array(&cpu->arena, uint8_t, pairs);
    if (!cpu->frequencies || !cpu->axes)
        return fail_memory(error);
    for (size_t i = 0; i < pairs; i++) {
        size_t axis = i < 3 * backbone->rope.sections[i % 3] ? i % 3 : 0;
        cpu->axes[i] = (uint8_t)(is_grid ? 1 + i / per_axis : axis);
        cpu->frequencies[i] = 1 / powf(backbone->rope.theta, (float)(i % per_axis) / (float)per_axis);
        cpu->frequencies[i] /= backbone->rope.factors ? backbone->rope.factors[i] : 1;
    }
    return true;
}

void rope_fill(const Cpu *cpu, float *cos_sin, const uint32_t axes[3])
{
    size_t pairs = cpu->backbone->rope.dims / 2;
    for (size_t i = 0; i < pairs; i++) {
        float angle = (float)axes[cpu->axes[i]] * cpu->frequencies[i];
        cos_sin[i] = cosf(angle);
        cos_sin[pairs + i] = sinf(angle);
    }
}

bool rope_extend(Cpu *cpu, size_t positions, Error *error)
{
    size_t width = cpu->backbone->rope.dims;
    size_t known = cpu->cos_sin.length / (width * sizeof(float));
    if (positions <= known)
        return true;
    float *cos_sin = buffer_extend(&cpu->cos_sin, (positions - known) * width * sizeof(float));
    cpu->cos_sin.failed = false; /* what it held is intact, and serves shorter rows */
    if (!cos_sin)
        return fail_memory(error);
    for (uint32_t position = (uint32_t)known; position < positions; position++, cos_sin += width)
        rope_fill(cpu, cos_sin, (uint32_t[3]){position, position, position});
    return true;
}
