// Writes a run of tensor x, whose rows are whole, aligned vectors of four elements.

fn x_store(span: Span, part: u32, values: vec4<X_Value>) {
    let index = place_of(params.x, X_INTERLEAVED, span.row, span.column);
    x_write(index / 4u, squeeze_width(encode_ty(values)));
}
