// Fetches operand x's tiles into registers, with any strides. Each cell takes a word of its copy.

var<private> x_copies: array<vec4<X_Word>, X_COPIES>;

fn x_gather(row: u32, column: u32) -> X_Word {
    // Not `X_Word()`: naga's HLSL would define its zero once for each alias.
    var cell: X_Word;
    for (var e = 0u; e < CELL; e++) {
        if column + e < params.k {
            let index = index_of(params.x, row, column + e);
            let bits = field_unit(x_read(index / X_PER_WORD), index, X_BITS);
            cell = select(cell + bits * X_Word(1u << (e * X_BITS % 32u)), bits, e == 0u);
        }
    }
    return cell;
}

fn x_fetch(t: u32, work: Work, tile: u32) {
    // unroll
    for (var i = 0u; i < X_COPIES; i++) {
        // unroll
        for (var j = 0u; j < 4u; j++) {
            let row = x_origin(work) + x_copy_mn(t, i) + select(j, 0u, X_K_MAJOR);
            let cell = x_copy_k(t, i) + select(0u, j, X_K_MAJOR);
            let column = work.k + tile * BLOCK_K + cell * CELL;
            // Past the edge this repeats the last row, which only feeds outputs never stored.
            x_copies[i][j] = x_gather(min(row, x_extent(work) - 1u), column);
        }
    }
}

fn x_fetch_edge(t: u32, work: Work) { x_fetch(t, work, work.k_tiles - 1u); }

fn x_decode() {}
