// What a workgroup attends to: a tile of one sequence's queries, over a slice of the keys that they see.
//
// Rows take `packing` heads that share their keys in turn: row r is query r / packing of the
// (r mod packing)-th of them. All that is read from device memory is bounded here.

// A half-open range. It is empty unless `first < end`.
struct Keys {
    first: u32,
    end: u32,
}

struct Work {
    sequence: u32,
    head: u32,
    slice: u32,
    // The query of row 0, as Q counts them; this tile's first row; and the sequence's rows.
    query: u32,
    row: u32,
    rows: u32,
    // The key that row 0 is aligned with, and how many the sequence has.
    diagonal: i32,
    length: u32,
    // Which of K's matrices or of a page's, and which row of it holds key 0.
    key_matrix: u32,
    key_row: u32,
    // The slice, from the start of a tile on, and the keys that every row may see.
    keys: Keys,
    shared_keys: Keys,
}

// A row of one matrix of a tensor.
struct Line {
    matrix: u32,
    row: u32,
}

var<private> work: Work;
var<workgroup> agreed: vec4<u32>;

fn within(value: i32, most: u32) -> u32 { return min(u32(max(value, 0)), most); }

// Packed queries make two more sequences, with no keys: those before the first, and after the last.
fn first_query_of(sequence: u32) -> u32 {
    let start = query_starts_at(Span(0u, clamp(sequence, 1u, params.sequences + 1u) - 1u, 1u))[0];
    let inner = select(within(start, params.all_rows), params.all_rows, sequence > params.sequences + 1u);
    return select(inner, 0u, sequence == 0u);
}

// A dispatch has the queries from `first_row` on, of all that there are.
fn own_query(query: u32) -> u32 { return within(i32(query) - i32(params.first_row), params.m); }

// With room for a partial tile after each sequence, the numbers need no sum over them.
fn first_tile_of(sequence: u32) -> u32 {
    return own_query(first_query_of(sequence)) * params.packing / BLOCK_M + sequence;
}

// By its position alone.
fn seen_by(row: u32) -> Keys {
    let centre = work.diagonal + i32(row / params.packing);
    let end = within(centre + i32(params.right) + 1, work.length);
    return Keys(within(centre - i32(params.left), work.length), end);
}

fn find_keys(key_head: u32) {
    let earlier = work.sequence * params.heads / params.group;
    work.key_matrix = key_head + select(earlier, 0u, PACKED_KEYS || PAGED);
    if work.sequence >= params.sequences {
        return;
    }
    var length = params.n;
    if PACKED_KEYS {
        work.key_row = within(key_starts_at(Span(0u, work.sequence, 1u))[0], params.n);
        let next = within(key_starts_at(Span(0u, work.sequence + 1u, 1u))[0], params.n);
        length = max(next, work.key_row) - work.key_row;
    }
    work.length = select(length, within(lengths_at(Span(0u, work.sequence, 1u))[0], length), LENGTHS);
}

// Units of heads come in sections, whose keys the cache can hold. Within each, tiles alternately grow
// and shrink in their causal work, and the last ends with the least.
fn find_work(index: u32) {
    let groups = params.heads / params.packing;
    let units = params.batches * groups;
    let each = params.tiles * params.slices;
    let section = index / (params.section * each);
    let first = section * params.section;
    let width = min(params.section, units - first);
    let unit = first + (index - first * each) % width;
    let rank = (index - first * each) / width;
    let shrinks = ((units - 1u) / params.section - section) % 2u == 0u;
    var tile = select(rank / params.slices, params.tiles - 1u - rank / params.slices, shrinks);
    work.slice = rank % params.slices;
    work.head = unit * params.packing;
    work.sequence = unit / groups;

    var begin = 0u;
    var end = params.all_rows;
    if PACKED_QUERIES {
        var found = 0u;
        for (var step = 0x80000000u >> countLeadingZeros(vec4(params.sequences + 1u))[0]; step > 0u; step >>= 1u) {
            let next = min(found + step, params.sequences + 1u);
            found = select(found, next, first_tile_of(next) <= tile);
        }
        tile -= first_tile_of(found);
        begin = first_query_of(found);
        end = max(begin, first_query_of(found + 1u));
        work.sequence = found - 1u;
    }
    work.query = own_query(begin);
    work.row = tile * BLOCK_M;
    work.rows = (own_query(end) - work.query) * params.packing;
    find_keys(unit % groups * params.packing / params.group);
    let shift = i32(params.aligns_ends) * (i32(work.length) - i32(end - begin));
    work.diagonal = i32(params.first_row + work.query) - i32(begin) + shift;

    let top = seen_by(work.row);
    let bottom = seen_by(min(work.row + BLOCK_M, work.rows) - 1u);
    let start = top.first / BLOCK_N * BLOCK_N;
    let stop = select(0u, bottom.end, work.row < work.rows);
    let unit_depth = params.slices * BLOCK_N;
    let depth = (max(stop, start) - start + unit_depth - 1u) / unit_depth * BLOCK_N;
    work.keys = Keys(start + work.slice * depth, min(start + (work.slice + 1u) * depth, stop));
    work.shared_keys = Keys(bottom.first, top.end);
}

// `work.keys`, in a form that a compiler knows to be the same for all threads.
fn uniform_keys(t: u32) -> Keys {
    if t == 0u {
        agreed = vec4(work.keys.first, work.keys.end, 0u, 0u);
    }
    let range = workgroupUniformLoad(&agreed);
    return Keys(range[0], range[1]);
}

fn has_row(in_tile: u32) -> bool { return work.row + in_tile < work.rows; }

// Where a row of this tile is in Q and the result. Past the last, that one repeats.
fn line_of(in_tile: u32) -> Line {
    let own = min(work.row + in_tile, work.rows - 1u);
    return Line(work.head + own % params.packing, work.query + own / params.packing);
}

// Any number from `params.pages` on stands for a page that the cache lacks.
fn page_of(key: u32) -> u32 {
    return bitcast<u32>(pages_at(Span(work.sequence, key / params.page_size, 1u))[0]);
}

// Where a key is in K and V. One past the slice, or with no page, gets any other's place.
fn line_of_key(key: u32) -> Line {
    let own = min(key, work.keys.end - 1u);
    if !PAGED {
        return Line(work.key_matrix, work.key_row + own);
    }
    let page = min(page_of(own), params.pages - 1u);
    return Line(page * (params.heads / params.group) + work.key_matrix, own % params.page_size);
}

fn has_page(key: u32) -> bool {
    return !PAGED || page_of(min(key, work.keys.end - 1u)) < params.pages;
}

// Whether every row sees every key of the tile that starts at `key`.
fn sees_all(key: u32) -> bool {
    var all_seen = !MASKS && key >= work.shared_keys.first && key + BLOCK_N <= work.shared_keys.end;
    if PAGED && all_seen {
        for (var own = key - key % params.page_size; own < key + BLOCK_N; own += params.page_size) {
            all_seen &= has_page(own);
        }
    }
    return all_seen;
}
