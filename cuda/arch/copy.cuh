// Copies into and out of shared memory.
#pragma once
#include "arch/thread.cuh"

namespace arch {

DEVICE u32 shared_address(const void *pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Loads four 8×8 blocks of 16-bit units. Lane 8j + r names the 16-byte row r of block j.
template <bool TRANSPOSED> DEVICE void ldmatrix(u32 *to, const void *row) {
#define LDMATRIX(form)                                                                             \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"        \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                              \
                 : "r"(shared_address(row))                                                        \
                 : "memory")
    if constexpr (TRANSPOSED) LDMATRIX(".trans");
    else LDMATRIX("");
#undef LDMATRIX
}

// Starts copying 4, 8 or 16 bytes from global memory. Unless `wanted`, it reads nothing and writes
// zeros. Only the longest can pass by the first-level cache.
template <u32 BYTES = 16> DEVICE void copy_async(void *shared, const void *global, bool wanted) {
#define COPY_ASYNC(cache)                                                                          \
    asm volatile("cp.async." cache ".shared.global.L2::128B [%0], [%1], %2, %3;"                   \
                 :                                                                                 \
                 : "r"(shared_address(shared)), "l"(global), "n"(BYTES), "r"(wanted ? BYTES : 0)   \
                 : "memory")
    if constexpr (BYTES == 16) COPY_ASYNC("cg");
    else COPY_ASYNC("ca");
#undef COPY_ASYNC
}

DEVICE void prefetch_to_l2(const void *global) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// Makes a group of the copies that this thread has started since its last group.
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest PENDING.
template <u32 PENDING> DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}

} // namespace arch
