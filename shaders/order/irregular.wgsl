// The rows of A may go through indices if the kernel GATHERS, and those of D if it SCATTERS. No index
// is trusted. Only the LOWER or the UPPER triangle of D may be stored.

// A negative index is past the end of any table.
fn row_of_a(row: u32) -> u32 { return bitcast<u32>(gathered_at(Span(row, 0u, 1u))[0]); }

// The row of A to load for one of the product's. It is one that exists.
fn loaded_row(row: u32) -> u32 { return select(row, min(row_of_a(row), params.all_rows - 1u), GATHERS); }

// The dispatch has `own_rows` of D, from `first_row` on. The place may lie outside them.
fn place_in_d(span: Span) -> Span {
    let row = bitcast<u32>(scattered_at(Span(span.row, 0u, 1u))[0]) - params.first_row;
    return Span(select(span.row, row, SCATTERS), span.column, span.count);
}

fn is_kept(row: u32, column: u32) -> bool {
    let above = i32(column) - i32(row);
    let diagonal = bitcast<i32>(params.diagonal);
    return select(!UPPER | (above >= diagonal), above <= diagonal, LOWER);
}

// The grid has workgroups for all the tiles that the product could have. With an early return here,
// FXC would refuse the barriers that follow.
fn is_spare(group: vec3<u32>) -> bool {
    var spare = group.x >= band_count() * tiles_in(params.n, BLOCK_N);
    if !spare {
        let work = work_of(group);
        let below = is_kept(work.m + BLOCK_M - 1u, work.n / SUM_PARTS);
        spare = !(below | is_kept(work.m, (work.n + BLOCK_N - 1u) / SUM_PARTS));
    }
    return spare;
}

// As in `order/regular`. A run that crosses the diagonal is cut there, which takes a strided D.
fn store_sums(slice: u32, row: u32, column: u32, count: u32, run: vec4<Sum>) {
    let span = Span(slice * params.m + row, column / SUM_PARTS, count / SUM_PARTS);
    var to = place_in_d(span);
    var skipped = 0u;
    if LOWER || UPPER {
        let on_diagonal = i32(row) + bitcast<i32>(params.diagonal) - i32(span.column);
        let before = u32(clamp(on_diagonal + i32(LOWER), 0, i32(span.count)));
        skipped = select(before, 0u, LOWER);
        to = Span(to.row, to.column + skipped, select(span.count - before, before, LOWER));
    }
    let is_lost = GATHERS && row_of_a(row) >= params.all_rows;
    let results = epilogue(span, parts_of(select(run, vec4<Sum>(), is_lost)));
    if to.count == 0u || (SCATTERS && to.row >= params.own_rows) {
        return;
    }
    // unroll
    for (var part = 0u; part < RESULT_PARTS; part++) {
        let all = results[part];
        let half = select(all, all.zwww, skipped >= 2u);
        d_store(to, part, select(half, half.yzww, skipped % 2u == 1u));
    }
}

// What the epilogue reads of D, where a row that goes nowhere has any other's.
fn previous_place(span: Span) -> Span {
    let row = min(place_in_d(span).row, params.own_rows - 1u);
    return Span(select(span.row, row, SCATTERS), span.column, span.count);
}
