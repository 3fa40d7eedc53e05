// Reads a run of one part of tensor x, with any strides. What lies past the span is zero.

fn x_load(tensor: Tensor, span: Span, part: u32) -> vec4<X_Value> {
    var indices: vec4<u32>;
    // unroll
    for (var j = 0u; j < 4u; j++) {
        // With no branch for each, the four loads are in flight together.
        let column = span.column + min(j, span.count - 1u);
        indices[j] = place_of(tensor, X_INTERLEAVED, span.row, column) + part;
    }
    var bits = vec4<X_Word>();
    if !X_GUARDED || tensor.used != 0u {
        let words = indices / X_PER_WORD;
        bits = vec4(x_read(words[0]), x_read(words[1]), x_read(words[2]), x_read(words[3]));
    }
    // unroll
    for (var j = 0u; j < 4u; j++) {
        bits[j] = field_unit(bits[j], indices[j], X_BITS);
    }
    return decode_ty(select(vec4<X_Word>(), bits, vec4(0u, 1u, 2u, 3u) < vec4(span.count)));
}
