// Reads a run of tensor x, whose rows are whole, aligned vectors of four elements.

fn x_load(tensor: Tensor, span: Span, part: u32) -> vec4<X_Value> {
    let index = place_of(tensor, X_INTERLEAVED, span.row, span.column);
    // Decoded within the branch, it would be waited for there, ahead of the next load.
    var stored: X_Stored;
    if !X_GUARDED || tensor.used != 0u {
        stored = x_read(index / 4u);
    }
    return decode_ty(spread_width(stored));
}
