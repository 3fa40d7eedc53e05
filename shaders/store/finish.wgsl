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

// The real and imaginary sums of a complex product lie in alternate columns.
fn parts_of(run: vec4<Sum>) -> Sums {
    var sums: Sums;
    sums[SUM_PARTS - 1u] = run.ywww;
    sums[0] = select(run, run.xzzz, SUM_PARTS == 2u);
    return sums;
}
