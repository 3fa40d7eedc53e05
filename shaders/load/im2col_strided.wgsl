// For channels that are not whole vectors, such as a first layer's three. A copy runs on from one tap
// into the next, so no multiply is spent on channels that are not there.

var<private> a_copies: array<vec4<u32>, A_COPIES>;

fn next_column(column: vec4<u32>) -> vec4<u32> {
    var next = column;
    var carries = column[3] + 1u == params.channels;
    next[3] = select(column[3] + 1u, 0u, carries);
    // unroll
    for (var axis = 0u; axis < DIMENSIONS; axis++) {
        let tap = column[axis] + select(0u, 1u, carries);
        carries = (tap == params.taps[axis]) & (axis + 1u < DIMENSIONS);
        next[axis] = select(tap, 0u, carries);
    }
    return next;
}

// The first `count` elements from a column on, in four words.
fn a_gather(corner: vec4<u32>, first: vec4<u32>, count: u32) -> vec4<u32> {
    var copy = vec4(0u);
    var column = first;
    // Unrolled here, this would take some compilers half a minute.
    for (var word = 0u; word < 4u; word++) {
        copy = vec4(copy.yzw, 0u);
        // unroll
        for (var e = 0u; e < A_PER_COPY_WORD; e++) {
            let place = corner + offset_of(column.xyz);
            let inside = is_inside(place) & (word * A_PER_COPY_WORD + e < count);
            // With no branch, the loads are in flight together.
            let index = select(params.a.offset, index_of(params.a, place[3], column[3]), inside);
            let bits = field_u32(a_read(index / A_PER_WORD), index, A_BITS);
            copy[3] |= select(0u, bits, inside) << (e * A_BITS);
            column = next_column(column);
        }
    }
    return copy;
}
