// What the kernels that load their factors straight into registers share.
#pragma once
#include "order/work.cuh"

using Quad = Vector<Sum, 4>;

// A run of a factor. Testing each for alignment would branch, and a thread would then wait for its
// loads one by one; the cache serves single elements faster than memory does anyway. A factor is
// never null: where it must not be read, K is 0.
template <typename T, typename Layout> DEVICE Quad stream_run(const Layout &factor, Span span) {
    Quad run;
    if constexpr (Layout::ALIGNED) {
        const auto own = load_run<T, 4>(factor, span, 0);
#pragma unroll
        for (u32 i = 0; i < 4; i++) run.at[i] = Sum(own.at[i]);
    } else {
#pragma unroll
        for (u32 i = 0; i < 4; i++)
            run.at[i] =
                Sum(T::decode(i < span.count ? load_bits<T>(factor, factor.index(span, i)) : 0));
    }
    return run;
}

// The run of a row that lies so far `ahead` of column `k`. Only at the EDGE can the slice cut it.
template <bool EDGE> DEVICE Span run_along_k(const Work &work, u32 row, u32 k, u32 ahead) {
    const u32 end = work.k + work.depth;
    return {work.batch, row, u64(k) + ahead, EDGE ? min(end - min(k + ahead, end), 4u) : 4};
}

DEVICE i32 multiply_add(i32 a, i32 b, i32 sum) { return i32(u32(sum) + u32(a * b)); }
template <typename T> DEVICE T multiply_add(T a, T b, T sum) { return fma(a, b, sum); }
