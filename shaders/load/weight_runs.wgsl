// Reads a run of tensor x, which holds quantised weights. What lies past the span is padding.

fn x_load(tensor: Tensor, span: Span, part: u32) -> vec4<f32> {
    let run = fetch_weights(index_of(tensor, span.row, 0u), span.column);
    return quad_of(run, scaling_of(run), 0u);
}
