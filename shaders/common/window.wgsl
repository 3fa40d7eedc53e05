// A window that slides over an image of DIMENSIONS. Along each axis, tap t of output i reads the pixel
// at `origin + i * stride + t * dilation`. The fourth axis is the batch of images.
//
// The image is a table with a row for each pixel. A place is a pixel, or the way from one to another:
// along three axes, and then in the table's rows. Arithmetic wraps, so whatever lies before the image
// is far past its end.

// The first `count` of an index in a mixed radix, and then what is left of it.
fn digits_of(index: u32, radices: vec4<u32>, count: u32) -> vec4<u32> {
    var digits = vec4(0u, 0u, 0u, index);
    // unroll
    for (var axis = 0u; axis < 3u; axis++) {
        if axis < count {
            digits[axis] = digits[3] % radices[axis];
            digits[3] /= radices[axis];
        }
    }
    return digits;
}

fn place_at(at: vec4<u32>) -> vec4<u32> {
    var place = vec4(0u, 0u, 0u, at[3] * params.pitches[3]);
    // unroll
    for (var axis = 0u; axis < DIMENSIONS; axis++) {
        place[axis] = at[axis];
        place[3] += at[axis] * params.pitches[axis];
    }
    return place;
}

// That of an output's first tap, and the way from there to another.
fn corner_of(output: vec4<u32>) -> vec4<u32> {
    return place_at(vec4(params.origins.xyz + output.xyz * params.strides.xyz, output[3]));
}
fn offset_of(tap: vec3<u32>) -> vec4<u32> { return place_at(vec4(tap * params.dilations.xyz, 0u)); }

fn is_inside(place: vec4<u32>) -> bool {
    var inside = true;
    // unroll
    for (var axis = 0u; axis < DIMENSIONS; axis++) {
        inside &= place[axis] < params.extents[axis];
    }
    return inside;
}
