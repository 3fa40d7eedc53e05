// Where a tiled kernel's runs go if its rows are reduced. All that a thread drains in one step lies in
// one row, which a TEAM shares. D has a column for each tile.

var<private> folded: State;

fn begin_row() { folded = nothing(); }

fn take_run(slice: u32, span: Span, run: vec4<Sum>) {
    let results = epilogue(span, sums_of(run))[0];
    let indices = bitcast<vec4<u32>>(indices_at(span));
    // unroll
    for (var j = 0u; j < 4u; j++) {
        if j < span.count {
            folded = absorb(folded, results[j], indices[j]);
        }
    }
}

fn end_row(t: u32, work: Work, row: u32) {
    let whole = merge_team(t, folded, TEAM);
    if t % TEAM == 0u && row < params.m {
        let span = Span(row, work.n / BLOCK_N, 1u);
        d_store(span, 0u, vec4(whole.value));
        store_index(span, whole);
    }
}
