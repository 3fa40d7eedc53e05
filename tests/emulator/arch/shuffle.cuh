// Stands in for cuda/arch/shuffle.cuh.
#pragma once
#include "arch/thread.cuh"

namespace arch {

template <typename T> DEVICE T shuffle_xor(T value, u32 mask) {
    using Bits = typename Choose<sizeof(T) == 8, u64, u32>::Type;
    return __builtin_bit_cast(T,
                              Bits(emulator::shuffle_xor(__builtin_bit_cast(Bits, value), mask)));
}

DEVICE u32 shuffle(u32 value, u32 from) { return shuffle_xor(value, thread_index() % 32 ^ from); }

DEVICE bool any_lane(bool flag) {
    for (u32 mask = 1; mask < 32; mask *= 2) flag |= shuffle_xor(u32(flag), mask) != 0;
    return flag;
}

} // namespace arch
