// Reads a run of tensor x, with any strides.

fn x_load(tensor: Tensor, span: Span) -> vec4<X_Value> {
    var bits = vec4<X_Word>();
    if tensor.used != 0u {
        // unroll
        for (var j = 0u; j < 4u; j++) {
            // Past D's edge this repeats the last column, whose result is not stored.
            let index = index_of(tensor, span.row, span.column + min(j, span.count - 1u));
            bits[j] = field_unit(x_read(index / X_PER_WORD), index, X_BITS);
        }
    }
    return decode_ty(bits);
}
