// Reads a run of tensor x, whose rows are whole, aligned vectors of four elements.

fn x_load(tensor: Tensor, span: Span, part: u32) -> vec4<X_Value> {
    if X_GUARDED && tensor.used == 0u {
        return vec4<X_Value>();
    }
    let index = place_of(tensor, X_INTERLEAVED, span.row, span.column);
    return decode_ty(spread_width(x_read(index / 4u)));
}
