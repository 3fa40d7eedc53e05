// Copies an m × n operand with any strides into rows of whole, aligned, zero-padded vectors.
#pragma once

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    using Copy = Packed<Item, VECTOR>;
    const u32 per_row = (params.n + VECTOR - 1) / VECTOR;
    const u64 first = u64(arch::block_index()) * THREADS + arch::thread_index();
    for (u64 i = first; i < u64(params.m) * per_row; i += u64(arch::block_count()) * THREADS) {
        // Neighbouring threads follow the source's contiguous axis.
        const u32 row = u32(TRANSPOSES ? i % params.m : i / per_row);
        const u32 column = u32(TRANSPOSES ? i / params.m : i % per_row) * VECTOR;
        Copy copy;
#pragma unroll
        for (u32 j = 0; j < VECTOR / Item::PER_WORD; j++)
            copy.at[j] = gather_word<Item>(params.a, row, column + j * Item::PER_WORD, params.n);
        const u64 to = byte_offset<Item>(params.d.index(row, column));
        *reinterpret_cast<Copy *>(params.d.data + to) = copy;
    }
}
