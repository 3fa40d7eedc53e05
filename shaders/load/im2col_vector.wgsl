// For channels that are whole, aligned vectors.

var<private> a_copies: array<A_Stored, A_COPIES>;

fn a_gather(corner: vec4<u32>, column: vec4<u32>, count: u32) -> A_Stored {
    const LENGTH = A_VECTOR * CELL;
    let place = corner + offset_of(column.xyz);
    var copy: A_Stored;
    if is_inside(place) & (count > 0u) {
        copy = a_read((index_of(params.a, 0u, 0u) + column[3]) / LENGTH + place[3] * (params.a.row_stride / LENGTH));
    }
    return copy;
}
