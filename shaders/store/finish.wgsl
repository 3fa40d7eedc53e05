// The way from a run of complete sums into D. A complex run has two parts, a vector each.

alias Sums = array<vec4<Sum>, SUM_PARTS>;
alias Results = array<vec4<Result>, RESULT_PARTS>;

fn finish(span: Span, sums: Sums) {
    let results = epilogue(span, sums);
    // unroll
    for (var part = 0u; part < RESULT_PARTS; part++) {
        d_store(span, part, results[part]);
    }
}

// Every product's sums leave through here. Those of a split's slices lie below one another, and the
// real and imaginary ones of a complex product in alternate columns.
fn store_sums(slice: u32, row: u32, column: u32, count: u32, run: vec4<Sum>) {
    var sums: Sums;
    sums[SUM_PARTS - 1u] = run.ywww;
    sums[0] = select(run, run.xzzz, SUM_PARTS == 2u);
    finish(Span(slice * params.m + row, column / SUM_PARTS, count / SUM_PARTS), sums);
}
