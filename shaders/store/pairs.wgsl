// Writes a run of tensor x, whose rows are whole runs of f64.

fn x_store(span: Span, part: u32, values: vec4<f64>) {
    let pair = place_of(params.x, X_INTERLEAVED, span.row, span.column) / 2u;
    x_write(pair, values.xy);
    x_write(pair + 1u, values.zw);
}
