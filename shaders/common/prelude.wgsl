// What every kernel builds on.

// Strides and the offset count elements from the start of the tensor's binding.
struct Tensor {
    offset: u32,
    batch_stride: u32,
    row_stride: u32,
    column_stride: u32,
    // 0 for an input that must not be read.
    used: u32,
    // The interleaved axis (1 for rows, 2 for columns), whose groups have 2^shift elements `step`
    // apart. The offset is that of the first group, in which the tensor starts at `phase`.
    axis: u32,
    shift: u32,
    phase: u32,
    step: u32,
    // A batch of several axes: the matrices in a step along the outer and the middle one, and the
    // batch strides that each of the three axes adds.
    outer_unit: u32,
    middle_unit: u32,
    outer_carry: u32,
    middle_carry: u32,
    inner_step: u32,
    // Spelled out, as OpenGL gets no member sizes from naga.
    pad_a: u32,
    pad_b: u32,
}

// The matrix of the batch that this workgroup works on.
var<private> batch: u32;

// How many batch strides that matrix lies from the first.
fn matrix_of(tensor: Tensor) -> u32 {
    if !NESTED {
        return batch;
    }
    return batch / tensor.outer_unit * tensor.outer_carry
        + batch / tensor.middle_unit * tensor.middle_carry + batch * tensor.inner_step;
}

fn index_of(tensor: Tensor, row: u32, column: u32) -> u32 {
    return tensor.offset + matrix_of(tensor) * tensor.batch_stride + row * tensor.row_stride
        + column * tensor.column_stride;
}

// The same, for a tensor that may be interleaved.
fn place_of(tensor: Tensor, interleaved: bool, row: u32, column: u32) -> u32 {
    if !interleaved {
        return index_of(tensor, row, column);
    }
    let rows = tensor.axis == 1u;
    let along = select(column, row, rows) + tensor.phase;
    let group = along >> tensor.shift;
    let first = index_of(tensor, select(row, group, rows), select(group, column, rows));
    return first + (along - (group << tensor.shift)) * tensor.step;
}

// The first `count` of four columns from (row, column) on: the part of a run that lies inside D.
struct Span {
    row: u32,
    column: u32,
    count: u32,
}

fn columns_of(span: Span) -> vec4<i32> { return vec4(i32(span.column)) + vec4(0, 1, 2, 3); }

// Element `index` of an array of `bits`-wide elements, given the word that holds it.
fn field_u32(word: u32, index: u32, bits: u32) -> u32 {
    return (word >> (index % (32u / bits) * bits)) & (0xffffffffu >> (32u - bits));
}

// 1 where `flags` holds. Beside cooperative matrices, NVIDIA's compiler gets the plain conversion of
// a vector of bools wrong.
fn ones(flags: vec4<bool>) -> vec4<u32> { return select(vec4(params.zero), vec4(1u), flags); }

// Four packed elements to a word each, and back. Bits above an element are ignored by `decode`,
// and never set by `encode`.
fn spread_32(words: vec4<u32>) -> vec4<u32> { return words; }
fn spread_16(words: vec2<u32>) -> vec4<u32> { return words.xxyy >> vec4(0u, 16u, 0u, 16u); }
fn spread_8(word: u32) -> vec4<u32> { return vec4(word) >> vec4(0u, 8u, 16u, 24u); }
fn squeeze_32(bits: vec4<u32>) -> vec4<u32> { return bits; }
fn squeeze_16(bits: vec4<u32>) -> vec2<u32> { return bits.xz | (bits.yw << vec2(16u)); }
fn squeeze_8(bits: vec4<u32>) -> u32 { return dot(bits, vec4(1u, 0x100u, 0x10000u, 0x1000000u)); }
