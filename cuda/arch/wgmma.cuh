// Hopper's warpgroup multiply. Four warps start it together; it reads B, and A unless that is in
// registers, from shared memory, and runs while they go on.
#pragma once
#include "arch/thread.cuh"

namespace arch {

// Must come between other uses of the sums' registers and a multiply.
DEVICE void begin_multiplies() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void commit_multiplies() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all of this warp's groups but the newest PENDING.
template <u32 PENDING> DEVICE void wait_for_multiplies() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of this register across the instructions above.
DEVICE void pin(f32 &sum) { asm volatile("" : "+f"(sum) : : "memory"); }
DEVICE void pin(u32 &pair) { asm volatile("" : "+r"(pair) : : "memory"); }
DEVICE void pin(i32 &sum) { asm volatile("" : "+r"(sum) : : "memory"); }

// A warpgroup hands registers back to its block, or takes those that others handed back.
template <u32 EACH> DEVICE void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(EACH));
}
template <u32 EACH> DEVICE void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(EACH));
}

} // namespace arch

// Defines `wgmma` for one form: d = A·B, plus d if `add`. A thread holds N / 2 of the 64 × N sums.
// The descriptors pose as outputs so that the sums' operands are numbered alike for every N.
// clang-format off
#define DEFINE_WGMMA(N, K, types, kind, modifiers)                                                 \
    DEVICE void wgmma(Sum *d, u64 a, u64 b, u32 add) {                                             \
        asm volatile("{ .reg .pred add; setp.ne.u32 add, %2, 0;"                                   \
                     "wgmma.mma_async.sync.aligned.m64n" #N "k" #K "." types                       \
                     " {" NAMES_##N "}, %0, %1, add" modifiers "; }"                               \
                     : "+l"(a), "+l"(b), "+r"(add), SUMS_##N(kind));                               \
    }

// And for d += A·B of 16-bit floats, where A is four registers as in `mma.sync`, and B may be
// `transposed`. Those registers are the operands after the sums, which `a_names` lists.
#define DEFINE_WGMMA_FROM_REGISTERS(N, types, a_names, transposed)                                 \
    DEVICE void wgmma(Sum *d, const u32 *a, u64 b) {                                               \
        u32 spare = 0, add = 1;                                                                    \
        asm volatile("{ .reg .pred add; setp.ne.u32 add, %2, 0;"                                   \
                     "wgmma.mma_async.sync.aligned.m64n" #N "k16." types                           \
                     " {" NAMES_##N "}, {" a_names "}, %1, add, 1, 1, " #transposed "; }"          \
                     : "+r"(spare), "+l"(b), "+r"(add), SUMS_##N("+f")                             \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));                                \
    }

#define NAMES_16 "%3, %4, %5, %6, %7, %8, %9, %10"
#define NAMES_32 NAMES_16 ", %11, %12, %13, %14, %15, %16, %17, %18"
#define NAMES_48 NAMES_32 ", %19, %20, %21, %22, %23, %24, %25, %26"
#define NAMES_64 NAMES_48 ", %27, %28, %29, %30, %31, %32, %33, %34"
#define NAMES_80 NAMES_64 ", %35, %36, %37, %38, %39, %40, %41, %42"
#define NAMES_96 NAMES_80 ", %43, %44, %45, %46, %47, %48, %49, %50"
#define NAMES_112 NAMES_96 ", %51, %52, %53, %54, %55, %56, %57, %58"
#define NAMES_128 NAMES_112 ", %59, %60, %61, %62, %63, %64, %65, %66"
#define NAMES_144 NAMES_128 ", %67, %68, %69, %70, %71, %72, %73, %74"
#define NAMES_160 NAMES_144 ", %75, %76, %77, %78, %79, %80, %81, %82"
#define NAMES_176 NAMES_160 ", %83, %84, %85, %86, %87, %88, %89, %90"
#define NAMES_192 NAMES_176 ", %91, %92, %93, %94, %95, %96, %97, %98"
#define NAMES_208 NAMES_192 ", %99, %100, %101, %102, %103, %104, %105, %106"
#define NAMES_224 NAMES_208 ", %107, %108, %109, %110, %111, %112, %113, %114"
#define NAMES_240 NAMES_224 ", %115, %116, %117, %118, %119, %120, %121, %122"
#define NAMES_256 NAMES_240 ", %123, %124, %125, %126, %127, %128, %129, %130"

#define EIGHT(kind, i)                                                                             \
    kind(d[i]), kind(d[i + 1]), kind(d[i + 2]), kind(d[i + 3]),                                    \
    kind(d[i + 4]), kind(d[i + 5]), kind(d[i + 6]), kind(d[i + 7])
#define SUMS_16(kind) EIGHT(kind, 0)
#define SUMS_32(kind) SUMS_16(kind), EIGHT(kind, 8)
#define SUMS_48(kind) SUMS_32(kind), EIGHT(kind, 16)
#define SUMS_64(kind) SUMS_48(kind), EIGHT(kind, 24)
#define SUMS_80(kind) SUMS_64(kind), EIGHT(kind, 32)
#define SUMS_96(kind) SUMS_80(kind), EIGHT(kind, 40)
#define SUMS_112(kind) SUMS_96(kind), EIGHT(kind, 48)
#define SUMS_128(kind) SUMS_112(kind), EIGHT(kind, 56)
#define SUMS_144(kind) SUMS_128(kind), EIGHT(kind, 64)
#define SUMS_160(kind) SUMS_144(kind), EIGHT(kind, 72)
#define SUMS_176(kind) SUMS_160(kind), EIGHT(kind, 80)
#define SUMS_192(kind) SUMS_176(kind), EIGHT(kind, 88)
#define SUMS_208(kind) SUMS_192(kind), EIGHT(kind, 96)
#define SUMS_224(kind) SUMS_208(kind), EIGHT(kind, 104)
#define SUMS_240(kind) SUMS_224(kind), EIGHT(kind, 112)
#define SUMS_256(kind) SUMS_240(kind), EIGHT(kind, 120)
// clang-format on
