// What a user of `wgmma` needs beside the instruction.
#pragma once
#include "arch/wgmma.cuh"

// Where an operand starts in shared memory, and how it lies there: in panels PANEL_BYTES apart,
// whose lines of LINE_BYTES are swizzled as TMA swizzles them.
template <u32 LINE_BYTES, u32 PANEL_BYTES> DEVICE u64 descriptor(u32 address, u32 offset) {
    constexpr u32 swizzle = LINE_BYTES == 128 ? 1 : LINE_BYTES == 64 ? 2 : 3;
    constexpr u64 high = swizzle << 30 | 8 * LINE_BYTES / 16;
    // In a cluster, an address has the block's rank above its 18 bits.
    return high << 32 | ((address & 0x3ffff) / 16 + (offset / 16 | PANEL_BYTES / 16 << 16));
}

template <typename T, u32 N> DEVICE void pin(T (&registers)[N]) {
#pragma unroll
    for (u32 i = 0; i < N; i++) arch::pin(registers[i]);
}
