// Reads a run of tensor x, whose rows are whole, aligned vectors of four elements.

fn x_load(tensor: Tensor, span: Span) -> vec4<X_Value> {
    if tensor.used == 0u {
        return vec4<X_Value>();
    }
    return decode_ty(spread_width(x_read(index_of(tensor, span.row, span.column) / 4u)));
}
