// Reads a run of one part of tensor x, with any strides. What lies past the span is zero.

fn x_load(tensor: Tensor, span: Span, part: u32) -> vec4<X_Value> {
    var bits = vec4<X_Word>();
    if !X_GUARDED || tensor.used != 0u {
        // unroll
        for (var j = 0u; j < 4u; j++) {
            // With no branch, the four loads are in flight together.
            let column = span.column + min(j, span.count - 1u);
            let index = place_of(tensor, X_INTERLEAVED, span.row, column) + part;
            bits[j] = field_unit(x_read(index / X_PER_WORD), index, X_BITS);
        }
    }
    return decode_ty(select(vec4<X_Word>(), bits, vec4(0u, 1u, 2u, 3u) < vec4(span.count)));
}
