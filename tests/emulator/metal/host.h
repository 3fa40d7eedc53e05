// What a Metal kernel asks of the runtime. These have C's names, as the two sides' pointers differ
// in type.
#pragma once

// How a matrix lies in threadgroup memory: row by row, unless it is transposed.
struct MatrixLayout {
    unsigned element_bytes, pitch, transposed;
};

// What the attributes of a kernel's arguments can name.
struct MetalThread {
    unsigned index, group[3], groups[3];
    // The address of each buffer by its slot, and of threadgroup memory.
    unsigned long buffers[32], threadgroup_memory;
};

extern "C" {

// Defined after the kernel's text.
void metal_kernel(const MetalThread *);

void metal_barrier();
unsigned metal_atomic_and(unsigned *word, unsigned bits);
unsigned metal_atomic_or(unsigned *word, unsigned bits);
unsigned metal_atomic_max(unsigned *word, unsigned bits);

// A whole SIMD-group does these together. Each lane holds two elements of a matrix.
void metal_load_matrix(float *own, const void *first, MatrixLayout layout);
void metal_store_matrix(void *first, const float *own, MatrixLayout layout);
void metal_multiply_matrices(float *sums, const float *a, const float *b);
}
