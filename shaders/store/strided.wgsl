// Writes a run of one part of tensor x, with any strides.

fn x_store(span: Span, part: u32, values: vec4<X_Value>) {
    let bits = encode_ty(values);
    // unroll
    for (var j = 0u; j < 4u; j++) {
        if j < span.count {
            x_write(place_of(params.x, X_INTERLEAVED, span.row, span.column + j) + part, bits[j]);
        }
    }
}
