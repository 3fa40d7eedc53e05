// The way from a warp's sums into D, in chunks of 16 rows by CHUNK columns. Each warp has its own
// buffers for results, and inboxes for the epilogue's inputs, so no warp waits for another.
// A buffer holds its chunk BY_COLUMNS if those are contiguous in D.
#pragma once
#include "gemm/hopper/pipeline.cuh"

// A template, so that only the path which is taken must suit the types.
template <typename Output, u32 BUFFERS> struct Storer {
    // A lane's sums are pairs of adjacent columns.
    static constexpr u32 PAIRS = CHUNK / 4, CHUNKS = ACCUMULATORS / 2 / PAIRS;
    static_assert(CHUNK % 16 == 0 && 2 * PAIRS * CHUNKS == ACCUMULATORS, "chunks cover the sums");
    using Pair = Vector<Sum, 2>;
    using Stored = Vector<Unit<Output>, 2>;

    const Params &params;
    const arch::TensorMap &map;
    // The warp's number among the consumers, and its first thread within its team.
    u32 warp, first;
    u32 buffer = 0;
    // One of the rows that the tile is scattered to. Loading it brings the rest into the cache.
    u32 early_row = 0;

    DEVICE Box nth_chunk(const Work &work, u32 index) const {
        return {{work.n + sum_column(first, 2 * PAIRS * index),
                 work.m + sum_row(first, 2 * PAIRS * index), work.batch},
                work.end};
    }

    DEVICE u8 *inbox(u32 index) const {
        return arch::shared_memory() + INBOX_BASE +
               (INBOXES * warp + index % INBOXES) * INBOX_BYTES;
    }

    DEVICE void stream(const Work &work, u32 index) const {
        if constexpr (INBOX_BYTES == 0) return;
        arch::sync_warp();
        if (index < CHUNKS) stream_inputs(params, nth_chunk(work, index), inbox(index));
        arch::commit_copies();
    }

    // By the time that the sums are complete, the first chunks' inputs are here, and the rest in
    // L2.
    DEVICE void prepare(const Work &work) {
        const u32 spread = work.m + arch::lane() * BLOCK_M / 31;
        if (SCATTERS)
            early_row = place_in_d(params, span_within<1>(work.end, 1, spread, 0, work.batch)).row;
#pragma unroll
        for (u32 index = 0; index < INBOXES; index++) stream(work, index);
#pragma unroll 1
        for (u32 index = arch::lane() / 16; INPUTS > 0 && index < CHUNKS; index += 2) {
            const Box chunk = nth_chunk(work, index);
            const u32 row = chunk.across + arch::lane() % 16;
            prefetch_inputs(params,
                            span_within<1>(work.end, params.n, row, chunk.along, work.batch));
        }
    }

    // A chunk that lies INSIDE D needs no tests.
    template <bool INSIDE> DEVICE Place place_of(Box chunk, u32 index, u32 pair) const {
        const u32 row = sum_row(arch::lane(), 2 * pair), own = sum_column(arch::lane(), 0),
                  ahead = sum_column(0, 2 * pair);
        const Span span =
            span_within<2>(chunk.end, params.n, chunk.across + row, chunk.along + own + ahead);
        return {{chunk.batch, span.row, u64(chunk.along + own) + ahead, INSIDE ? 2 : span.count},
                row,
                own + ahead,
                inbox(index)};
    }

    // For a slice's sums, whose pairs fill memory's sectors as they are, and for rare outputs.
    DEVICE void store_directly(Box chunk, u32 slice, const Pair *sums) const {
#pragma unroll
        for (u32 pair = 0; pair < PAIRS; pair++) {
            const Span span = place_of<false>(chunk, 0, pair);
            if (span.count > 0) store_sums(params, slice, span, sums[pair]);
        }
    }

    // All of the epilogue's loads come before any store, so they are in flight together.
    template <bool INSIDE>
    DEVICE void evaluate(Box chunk, u32 index, const Pair *sums, Vector<Result, 2> *results) const {
#pragma unroll
        for (u32 pair = 0; pair < PAIRS; pair++)
            results[pair] =
                epilogue<2>(params, place_of<INSIDE>(chunk, index, pair), {{sums[pair]}}).parts[0];
    }

    static DEVICE void deposit(u8 *to, const Vector<Result, 2> *results) {
        const u32 lane = arch::lane();
        // A kernel that DECODES has its pairs in other lanes than `stmatrix` takes.
        if constexpr (Output::BITS == 16 && !DECODES) {
#pragma unroll
            for (u32 pair = 0; pair < PAIRS; pair += 4) {
                u32 words[4];
#pragma unroll
                for (u32 i = 0; i < 4; i++) words[i] = pack<Output>(results[pair + i]).at[0];
                // A swizzle is linear over bits, so the lane's part is worked out only once.
                const u32 own = BY_COLUMNS ? buffer_offset(lane & 8, lane / 16 * 8 + lane % 8)
                                           : buffer_offset(lane % 16, lane / 16 * 8);
                arch::stmatrix<BY_COLUMNS>(to + (own ^ buffer_offset(0, 4 * pair)), words);
            }
        } else {
#pragma unroll
            for (u32 i = 0; i < 2 * PAIRS; i += 2) {
                Stored pair;
#pragma unroll
                for (u32 j = 0; j < 2; j++)
                    pair.at[j] = Unit<Output>(Output::encode(results[i / 2].at[j]));
                *reinterpret_cast<Stored *>(
                    to + buffer_offset(sum_row(lane, i), sum_column(lane, i))) = pair;
            }
        }
    }

    // Where TMA cannot reach D, lanes take adjacent elements so that stores coalesce.
    template <bool INSIDE> DEVICE void drain(Box chunk, const u8 *from) const {
        constexpr u32 LANES = CHUNK < 32 ? CHUNK : 32;
        const u32 own_row = arch::lane() / LANES, own_column = arch::lane() % LANES;
        const Span corner = {chunk.batch, chunk.across + own_row, chunk.along + own_column, 1};
        Unit<Output> values[CHUNK / 2];
#pragma unroll
        for (u32 i = 0; i < CHUNK / 2; i++) {
            const u32 offset =
                buffer_offset(own_row, own_column) ^ buffer_offset(32 * i / CHUNK, 32 * i % CHUNK);
            values[i] = *reinterpret_cast<const Unit<Output> *>(from + offset);
        }
#pragma unroll
        for (u32 i = 0; i < CHUNK / 2; i++) {
            const u32 row = 32 * i / CHUNK, column = 32 * i % CHUNK;
            const u32 m = corner.row + row, n = corner.column + column;
            if (!INSIDE && (m >= chunk.end || n >= params.n || !is_kept(params, m, n))) continue;
            const Span to =
                SCATTERS ? place_in_d(params, {chunk.batch, m, corner.column, 1}) : corner;
            if (to.count > 0)
                store_bits<Output>(params.d, params.d.index(to, column, SCATTERS ? 0 : row),
                                   values[i]);
        }
    }

    // The same in whole vectors, for rows that TMA could reach, but not as one box.
    DEVICE void drain_vectors(Box chunk, const u8 *from) const {
        constexpr u32 VECTOR = 128 / Output::BITS, LANES = CHUNK / VECTOR;
        using Run = Vector<u32, 4>;
#pragma unroll
        for (u32 i = 0; i < 16 * LANES; i += 32) {
            const u32 row = (i + arch::lane()) / LANES, column = arch::lane() % LANES * VECTOR;
            const u32 end = min(chunk.end, chunk.across + 16);
            const Span to =
                place_in_d(params, span_within<VECTOR>(end, params.n, chunk.across + row,
                                                       chunk.along + column, chunk.batch));
            if (to.count > 0)
                *reinterpret_cast<Run *>(params.d.data +
                                         byte_offset<Output>(params.d.index(to, 0))) =
                    *reinterpret_cast<const Run *>(from + buffer_offset(row, column));
        }
    }

    DEVICE void store_buffered(Box chunk, u32 index, const Pair *sums) {
        Vector<Result, 2> results[PAIRS];
        const bool inside = chunk.across + 16 <= chunk.end && chunk.along + CHUNK <= params.n;
        if (INPUTS == 0 || inside) evaluate<true>(chunk, index, sums, results);
        else evaluate<false>(chunk, index, sums, results);

        u8 *own = arch::shared_memory() + BUFFERS_BASE + (warp * BUFFERS + buffer) * BUFFER_BYTES;
        if constexpr (BOXED_OUTPUT) arch::wait_for_stores<BUFFERS - 1>();
        arch::sync_warp();
        deposit(own, results);
        if constexpr (BOXED_OUTPUT) arch::publish_to_tma();
        arch::sync_warp();
        // Lanes are done with the buffer when these return, so it stays the next.
        if (!is_covered(params, chunk.across, chunk.along, 16, CHUNK))
            return drain<false>(chunk, own);
        if (!BOXED_OUTPUT) return inside ? drain<true>(chunk, own) : drain<false>(chunk, own);
        if (SCATTERS || (GROUPED && !inside)) return drain_vectors(chunk, own);

        buffer = buffer + 1 == BUFFERS ? 0 : buffer + 1;
        const arch::Corner box = {BY_COLUMNS ? chunk.across : chunk.along,
                                  BY_COLUMNS ? chunk.along : chunk.across,
                                  GROUPED ? 0 : params.d.matrix(chunk.batch)};
        if (arch::is_leader()) arch::store_box(map, box, arch::shared_address(own));
    }

    // Gives `take` each chunk that reaches into D, once its inputs are here. A long epilogue's loop
    // stays rolled, so that it fits the instruction cache.
    template <typename F> DEVICE void each_chunk(const Work &work, const Sum *sums, F take) const {
#pragma unroll UNROLLED_CHUNKS
        for (u32 index = 0; index < CHUNKS; stream(work, index + INBOXES), index++) {
            if constexpr (INBOX_BYTES > 0) {
                arch::wait_for_copies<INBOXES - 1>();
                arch::sync_warp();
            }
            const Box chunk = nth_chunk(work, index);
            if (chunk.across >= work.end || chunk.along >= params.n) continue;
            if (!is_touched(params, chunk.across, chunk.along, 16, CHUNK)) continue;
            Pair own[PAIRS];
#pragma unroll
            for (u32 known = 0; known < CHUNKS; known++) {
                // Registers can only be indexed by constants. Pinned, only one chunk's are moved.
                if (known != index) continue;
#pragma unroll
                for (u32 i = 0; i < 2 * PAIRS; i++) {
                    own[i / 2].at[i % 2] = sums[2 * PAIRS * known + i];
                    arch::pin(own[i / 2].at[i % 2]);
                }
            }
            take(chunk, index, own);
        }
    }

    DEVICE void store(const Work &work, const Sum *sums) {
        if (SCATTERS) arch::pin(early_row);
        each_chunk(work, sums, [&](Box chunk, u32 index, const Pair *own) {
            if constexpr (BUFFERS == 0) store_directly(chunk, work.slice, own);
            else store_buffered(chunk, index, own);
        });
    }

    // The buffers must outlast the stores from them.
    DEVICE ~Storer() {
        if constexpr (BOXED_OUTPUT) arch::wait_for_stores<0>();
    }
};
