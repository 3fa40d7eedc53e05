// Stands in for cuda/arch/thread.cuh, and for the functions that NVRTC declares by itself.
#pragma once
#include "common/types.cuh"
#include "emulator.h"

#define DEVICE inline
#define KERNEL(threads)                                                                            \
    constexpr u32 LAUNCH_BOUND = threads;                                                          \
    static void warptile
#define GRID_CONSTANT

DEVICE u32 min(u32 a, u32 b) { return a < b ? a : b; }
DEVICE u32 max(u32 a, u32 b) { return a > b ? a : b; }
DEVICE f32 fma(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
DEVICE f64 fma(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
DEVICE f32 fmax(f32 a, f32 b) { return __builtin_fmaxf(a, b); }
DEVICE f32 pow(f32 x, f32 y) { return __builtin_powf(x, y); }
DEVICE f64 pow(f64 x, f64 y) { return __builtin_pow(x, y); }

#define FROM_LIBM(name)                                                                            \
    DEVICE f32 name(f32 x) { return __builtin_##name##f(x); }                                      \
    DEVICE f64 name(f64 x) { return __builtin_##name(x); }
FROM_LIBM(cos)
FROM_LIBM(erfc)
FROM_LIBM(exp)
FROM_LIBM(fabs)
FROM_LIBM(log)
FROM_LIBM(sin)
FROM_LIBM(sqrt)
FROM_LIBM(tanh)
FROM_LIBM(trunc)
#undef FROM_LIBM

namespace arch {

DEVICE u32 thread_index() { return emulator::place().thread; }
DEVICE u32 block_index() { return emulator::place().block[0]; }
DEVICE u32 block_count() { return emulator::place().grid[0]; }
DEVICE u32 batch_index() { return emulator::place().block[1]; }
DEVICE u32 slice_index() { return emulator::place().block[2]; }

DEVICE void follow_last_kernel() {}

using emulator::barrier;
using emulator::shared_memory;

DEVICE bool barrier_any(bool flag) {
    static bool any;
    any |= flag;
    barrier();
    flag = any;
    barrier();
    any = false;
    barrier();
    return flag;
}

DEVICE void store_masked(u32 *word, u32 mask, u32 bits) {
    emulator::atomic_and(word, ~mask);
    emulator::atomic_or(word, bits);
}

} // namespace arch
