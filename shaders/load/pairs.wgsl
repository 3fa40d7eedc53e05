// Reads a run of tensor x, whose rows are whole runs of f64. They are aligned only to 16 bytes.

fn x_load(tensor: Tensor, span: Span, part: u32) -> vec4<f64> {
    if X_GUARDED && tensor.used == 0u {
        return vec4<f64>();
    }
    let pair = place_of(tensor, X_INTERLEAVED, span.row, span.column) / 2u;
    return vec4(x_read(pair), x_read(pair + 1u));
}
