// What a block attends to: a tile of one sequence's queries, over a slice of the keys that they
// see.
//
// Rows take `packing` heads that share their keys in turn: row r is query r / packing of the
// (r mod packing)-th of them. All that is read from device memory is bounded here.
#pragma once

// The half-open range of keys from `first` to `end`. It is empty unless `first < end`.
struct Keys {
    u32 first, end;
};

DEVICE u32 within(i32 value, u32 most) { return value < 0 ? 0 : min(u32(value), most); }

DEVICE u32 packing(const Params &params) { return PACKS_HEADS ? params.packing : 1; }

// The place of one element of an index tensor.
DEVICE Span entry(u32 row, u32 column) { return {0, row, column, 1}; }

// Packed queries make two more sequences, with no keys: those before the first, and after the last.
DEVICE u32 first_query_of(const Params &params, u32 sequence) {
    if (sequence == 0) return 0;
    if (sequence > params.sequences + 1) return params.all_rows;
    return within(query_starts_at<1>(params, entry(0, sequence - 1)).at[0], params.all_rows);
}

struct Work {
    u32 sequence, head, slice;
    // The query of row 0, as Q counts them; this tile's first row; and the sequence's rows.
    u32 query, row, rows;
    // The key that row 0 is aligned with, and how many the sequence has.
    i32 diagonal;
    u32 length;
    // Which of K's matrices or of a page's, and which row of it holds key 0.
    u32 key_matrix, key_row;
    // The slice, from the start of a tile on, and the keys that every row may see.
    Keys keys, common;

    // A dispatch has the queries from `first_row` on, of all that there are.
    static DEVICE u32 own_query(const Params &params, u32 query) {
        return within(i32(query - params.first_row), params.m);
    }

    // With room for a partial tile after each sequence, the numbers need no sum over them.
    static DEVICE u32 first_tile_of(const Params &params, u32 sequence) {
        const u32 queries = own_query(params, first_query_of(params, sequence));
        return queries * packing(params) / BLOCK_M + sequence;
    }

    // Units of heads come in sections, whose keys the cache can hold. Within each, tiles
    // alternately grow and shrink in their causal work, and the last ends with the least.
    DEVICE Work(const Params &params, u32 index) {
        const u32 groups = params.heads / packing(params), units = params.batches * groups;
        const u32 each = params.tiles * params.slices, section = index / (params.section * each);
        const u32 first = section * params.section, width = min(params.section, units - first);
        const u32 inner = index - first * each, unit = first + inner % width, rank = inner / width;
        const bool shrinks = ((units - 1) / params.section - section) % 2 == 0;
        u32 tile = shrinks ? params.tiles - 1 - rank / params.slices : rank / params.slices;
        slice = rank % params.slices;
        head = unit * packing(params);
        sequence = unit / groups;

        u32 begin = 0, end = params.all_rows;
        if constexpr (PACKED_QUERIES) {
#pragma unroll 1
            for (u32 beyond = params.sequences + 2; sequence + 1 < beyond;) {
                const u32 middle = (sequence + beyond) / 2;
                if (first_tile_of(params, middle) <= tile) sequence = middle;
                else beyond = middle;
            }
            tile -= first_tile_of(params, sequence);
            begin = first_query_of(params, sequence);
            end = max(begin, first_query_of(params, sequence + 1));
            sequence--;
        }
        query = own_query(params, begin);
        row = tile * BLOCK_M;
        rows = (own_query(params, end) - query) * packing(params);
        find_keys(params, unit % groups * packing(params) / params.group);
        diagonal =
            i32(params.first_row + query - begin + params.aligns_ends * (length - end + begin));

        const Keys top = seen_by(params, row),
                   bottom = seen_by(params, min(row + BLOCK_M, rows) - 1);
        const u32 start = top.first / BLOCK_N * BLOCK_N, stop = is_empty() ? 0 : bottom.end;
        const u32 depth = (max(stop, start) - start + params.slices * BLOCK_N - 1) /
                          (params.slices * BLOCK_N) * BLOCK_N;
        keys = {start + slice * depth, min(start + (slice + 1) * depth, stop)};
        common = {bottom.first, top.end};
    }

    DEVICE void find_keys(const Params &params, u32 key_head) {
        length = key_row = 0;
        key_matrix = key_head + (PACKED_KEYS || PAGED ? 0 : sequence * params.heads / params.group);
        if (sequence >= params.sequences) return;
        length = params.n;
        if constexpr (PACKED_KEYS) {
            key_row = within(key_starts_at<1>(params, entry(0, sequence)).at[0], params.n);
            const i32 next = key_starts_at<1>(params, entry(0, sequence + 1)).at[0];
            length = max(within(next, params.n), key_row) - key_row;
        }
        if constexpr (LENGTHS)
            length = within(lengths_at<1>(params, entry(0, sequence)).at[0], length);
    }

    DEVICE bool is_empty() const { return row >= rows; }

    // By its position alone.
    DEVICE Keys seen_by(const Params &params, u32 own_row) const {
        const i32 centre = diagonal + i32(own_row / packing(params));
        return {within(centre - i32(params.left), length),
                within(centre + i32(params.right) + 1, length)};
    }

    // Where a row of this tile is in Q and the result. Past the last, that one repeats with no
    // columns.
    DEVICE Span place_of(const Params &params, u32 in_tile, u32 columns) const {
        const u32 own = min(row + in_tile, rows - 1);
        return {head + own % packing(params), query + own / packing(params), 0,
                row + in_tile < rows ? columns : 0};
    }

    // Any number from `params.pages` on stands for a page that the cache lacks.
    DEVICE u32 page(const Params &params, u32 number) const {
        return u32(pages_at<1>(params, entry(sequence, number)).at[0]);
    }

    DEVICE bool has_page(const Params &params, u32 key) const {
        return !PAGED || page(params, key / params.page_size) < params.pages;
    }

    // Whether every row sees every key of the tile that starts at `key`.
    DEVICE bool sees_all(const Params &params, u32 key) const {
        if (MASKS || key < common.first || key + BLOCK_N > common.end) return false;
        bool mapped = true;
        if constexpr (PAGED) {
            const u32 last = (key + BLOCK_N - 1) / params.page_size;
#pragma unroll 4
            for (u32 number = key / params.page_size; number <= last; number++)
                mapped &= page(params, number) < params.pages;
        }
        return mapped;
    }
};

// Finds the slice's keys in K or V, as spans of its `flat` layout. That takes no division but by a
// page's size.
struct KeyFinder {
    u32 first, per_page;

    template <typename Layout>
    DEVICE KeyFinder(const Params &params, const Work &work, const Layout &tensor)
        : first(tensor.matrix(work.key_matrix)),
          per_page(tensor.matrix(params.heads / params.group)) {}

    // One that has no page gets any other's place.
    DEVICE Span find(const Params &params, const Work &work, u32 key, u32 columns) const {
        if (!PAGED) return {first, work.key_row + key, 0, columns};
        const u32 page = min(work.page(params, key / params.page_size), params.pages - 1);
        return {first + page * per_page, key % params.page_size, 0, columns};
    }
};
