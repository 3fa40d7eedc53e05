// Writes a run of tensor x, with any strides.

fn x_store(span: Span, values: vec4<X_Value>) {
    let bits = encode_ty(values);
    // unroll
    for (var j = 0u; j < 4u; j++) {
        if j < span.count {
            x_write(index_of(params.x, span.row, span.column + j), bits[j]);
        }
    }
}
