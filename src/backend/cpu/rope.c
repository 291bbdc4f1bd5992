/* Rotary positions. Frequencies and angles are rounded to FP32, as the reference's are: in double they would drift from
 * it at long lengths. */
#include "backend/cpu/cpu.h"

/* In the tower, the first half of the pairs follow the patch's row, and the second half its column. In the language
 * model the three axes take turns, each until its section is used up; time takes the rest. */
bool rope_init(Cpu *cpu, Error *error)
{
    const Backbone *backbone = cpu->backbone;
    size_t pairs = backbone->rotated_width / 2;
    bool is_tower = backbone->architecture == ARCHITECTURE_TOWER;
    size_t per_axis = is_tower ? pairs / 2 : pairs;
    cpu->frequencies = arena_array(&cpu->arena, float, pairs);
    cpu->axes = arena_array(&cpu->arena, uint8_t, pairs);
    if (!cpu->frequencies || !cpu->axes)
        return fail_memory(error);
    for (size_t i = 0; i < pairs; i++) {
        size_t axis = i < 3 * backbone->rope_sections[i % 3] ? i % 3 : 0;
        cpu->axes[i] = (uint8_t)(is_tower ? 1 + i / per_axis : axis);
        cpu->frequencies[i] = 1 / powf(backbone->rope_theta, (float)(i % per_axis) / (float)per_axis);
    }
    return true;
}

void rope_fill(const Cpu *cpu, float *turns, const uint32_t axes[3])
{
    size_t pairs = cpu->backbone->rotated_width / 2;
    for (size_t i = 0; i < pairs; i++) {
        float angle = (float)axes[cpu->axes[i]] * cpu->frequencies[i];
        turns[i] = cosf(angle);
        turns[pairs + i] = sinf(angle);
    }
}

bool rope_extend(Cpu *cpu, size_t positions, Error *error)
{
    size_t width = cpu->backbone->rotated_width;
    size_t known = cpu->turns.length / (width * sizeof(float));
    if (positions <= known)
        return true;
    float *turns = buffer_extend(&cpu->turns, (positions - known) * width * sizeof(float));
    cpu->turns.failed = false; /* what it held is intact, and serves shorter rows */
    if (!turns)
        return fail_memory(error);
    for (uint32_t position = (uint32_t)known; position < positions; position++, turns += width)
        rope_fill(cpu, turns, (uint32_t[3]){position, position, position});
    return true;
}
