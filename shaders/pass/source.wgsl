// The source of a pass is `params.a`, read through tensor x's accessors.

// A run of one part of the source, taken as a matrix of these extents with zeros around it.
fn source_run(rows: u32, columns: u32, row: u32, column: u32, part: u32) -> vec4<Sum> {
    if row < rows && column < columns {
        return x_load(params.a, Span(row, column, min(columns - column, RUN)), part);
    }
    return vec4<Sum>();
}
