// What the passes share. Their source is `params.a`, read through tensor x's accessors.

// A run is one `vec4`.
const_assert RUN == 4u;

// A run of one part of the source, taken as a matrix of these extents with zeros around it.
fn source_run(rows: u32, columns: u32, row: u32, column: u32, part: u32) -> vec4<Sum> {
    if row < rows && column < columns {
        return x_load(params.a, Span(row, column, min(columns - column, RUN)), part);
    }
    return vec4<Sum>();
}

// D's runs are numbered row by row.
fn runs_per_row() -> u32 { return (params.n + RUN - 1u) / RUN; }

fn nth_run(index: u32) -> Span {
    let column = index % runs_per_row() * RUN;
    return Span(index / runs_per_row(), column, min(params.n - column, RUN));
}
