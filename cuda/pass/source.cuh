// The runs of a copy whose source is a plain tensor.
#pragma once

// Narrow elements that are contiguous but not aligned are shifted out of the words around them.
template <typename T>
DEVICE Vector<Sum, RUN> load_source(const Params &params, Span span, u32 part) {
    if constexpr (T::BITS < 32 && RUN >= T::PER_WORD && !decltype(params.a)::ALIGNED) {
        constexpr u32 WORDS = RUN / T::PER_WORD;
        const u64 first = params.a.index(span, 0);
        if (span.count == RUN && params.a.is_contiguous(span) && first % RUN != 0) {
            const u32 *words = reinterpret_cast<const u32 *>(params.a.data) + first / T::PER_WORD;
            const u32 shift = first % T::PER_WORD * T::BITS;
            u32 around[WORDS + 1];
#pragma unroll
            for (u32 i = 0; i <= WORDS; i++) around[i] = i < WORDS || shift > 0 ? words[i] : 0;
#pragma unroll
            for (u32 i = 0; i < WORDS; i++)
                around[i] = u32((u64(around[i + 1]) << 32 | around[i]) >> shift);
            Vector<Sum, RUN> run;
#pragma unroll
            for (u32 i = 0; i < RUN; i++) run.at[i] = unpack<T>(around, i);
            return run;
        }
    }
    return load_run<T, RUN>(params.a, span, part);
}
