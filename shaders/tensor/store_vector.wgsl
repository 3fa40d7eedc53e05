// Writes a run of tensor x, whose rows are whole, aligned vectors of four elements.

fn x_store(span: Span, values: vec4<X_Value>) {
    x_write(index_of(params.x, span.row, span.column) / 4u, squeeze_width(encode_ty(values)));
}
