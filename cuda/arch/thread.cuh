// A thread's place in its grid, and what its block shares.
#pragma once
#include "common/types.cuh"

#define DEVICE __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads, 1) void warptile
// Lets a kernel pass its argument by reference without copying it to local memory.
#if __CUDA_ARCH__ >= 700
#define GRID_CONSTANT __grid_constant__
#else
#define GRID_CONSTANT
#endif

namespace arch {

DEVICE u32 thread_index() { return threadIdx.x; }
DEVICE u32 block_index() { return blockIdx.x; }
DEVICE u32 block_count() { return gridDim.x; }
DEVICE u32 batch_index() { return blockIdx.y; }
DEVICE u32 slice_index() { return blockIdx.z; }

DEVICE void barrier() { __syncthreads(); }

// A barrier that says whether any thread's flag is set.
DEVICE bool barrier_any(bool flag) { return __syncthreads_or(flag); }

// From Hopper on, a kernel is launched while the one before it still runs. This lets the next one
// be launched in turn, and waits until the last one's work is all in memory. It must come before
// any access to global memory but a prefetch to L2, which sees all writes.
DEVICE void follow_last_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}

DEVICE u8 *shared_memory() {
    extern __shared__ __align__(1024) u8 memory[];
    return memory;
}

// Replaces the bits of `*word` under `mask`, while other threads may be replacing the rest.
DEVICE void store_masked(u32 *word, u32 mask, u32 bits) {
    atomicAnd(word, ~mask);
    atomicOr(word, bits);
}

} // namespace arch
