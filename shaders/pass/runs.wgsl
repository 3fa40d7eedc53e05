// How the passes number D's runs: row by row.

// A run is one `vec4`.
const_assert RUN == 4u;

fn runs_per_row() -> u32 { return (params.n + RUN - 1u) / RUN; }

fn nth_run(index: u32) -> Span {
    let column = index % runs_per_row() * RUN;
    return Span(index / runs_per_row(), column, min(params.n - column, RUN));
}
