// A CUDA card on the host's processor, as a kernel sees it. With `arch/` beside it in place of the
// real one, a kernel and `runtime/` link into a program that runs one launch.
//
// It follows NVIDIA's PTX manual, and shares nothing with the crate's own index maps. No standard
// header is included here, as compiling the kernels takes most of the tests' time.
#pragma once

namespace emulator {

// Defined by the kernel, through `entry.h`, or by `metal/host.cpp`.
void run_kernel(const void *params, const void *maps);
extern const unsigned PARAMS_BYTES, MOST_THREADS;

struct Place {
    unsigned thread, block[3], grid[3];
    // The block's number within its cluster, and the thread's.
    unsigned rank, fiber;
};
// The running thread's.
const Place &place();

// For the whole cluster, which is one block but in Hopper.
void barrier();
void sync_warp();

unsigned char *shared_memory();
// These return the old word.
unsigned atomic_and(unsigned *word, unsigned bits);
unsigned atomic_or(unsigned *word, unsigned bits);
// This one is for shared memory.
unsigned atomic_max(unsigned *word, unsigned bits);

// Blocks run one after another, so a turn that has not come when it is awaited never will.
unsigned take_ticket(unsigned *counter, unsigned last);
void await_turn(const unsigned *counter, unsigned turn);
void pass_turn(unsigned *counter, unsigned turn);

// cp.async of `size` bytes, of which the first `source_bytes` are read and the rest are zero.
void copy_async(void *shared, const void *global, unsigned size, unsigned source_bytes);
void commit_group();
void wait_group(unsigned pending);

// shfl.sync.bfly of the whole warp.
unsigned long long shuffle_xor(unsigned long long bits, unsigned mask);

// These are .m8n8.x4.b16.
void ldmatrix(unsigned *registers, const void *row, bool transposed);
void stmatrix(void *row, const unsigned *registers, bool transposed);

enum class Type { f16, bf16, tf32, f32, f64, e4m3, e5m2, s8, u8, s4, u4, b1, s32 };

// One form of mma.sync. With b1 it is XOR-popcount.
struct Mma {
    unsigned m, n, k;
    Type a, b, c;
    // Only m8n8k4 of f16 has other layouts than .row.col.
    bool a_row = true, b_col = true;
};
// `form` must be static. The others point to this lane's registers; the sum replaces `c`.
void mma(const Mma &form, void *c, const void *a, const void *b);

// An address in a cluster's shared memory has its block's rank from this bit up.
constexpr unsigned RANK_SHIFT = 24;

// An mbarrier, by its address.
void init_barrier(unsigned address, unsigned arrivals);
void arrive(unsigned address, unsigned expected_bytes);
void await_phase(unsigned address, unsigned parity);

// What cuTensorMapEncodeTiled is told, or for an image of some dimensions, cuTensorMapEncodeIm2col.
// Strides count bytes, and a line's swizzle is as wide as it.
struct alignas(64) TensorMap {
    unsigned char *data;
    unsigned element_bytes, box[2], rounds_to_tf32, dimensions;
    union {
        struct {
            unsigned long long extents[3], strides[2];
        } tiled;
        struct {
            unsigned long long strides[4];
            unsigned extents[5];
            int lower[3], upper[3];
            unsigned steps[5];
        } image;
    };
};
struct Corner {
    unsigned along, across, batch;
};

// The first of a column of pixels, and the offset from each to the one that is loaded.
struct Pixels {
    unsigned channel, at[3], image;
    unsigned short offsets[3];
};

// cp.async.bulk.tensor, tiled and in im2col mode. A store is a group of its own.
void load_pixels(unsigned to, const TensorMap &map, const Pixels &at, unsigned barrier);
void load_box(unsigned to, const TensorMap &map, Corner at, unsigned barrier);
void store_box(const TensorMap &map, Corner at, unsigned from);
void wait_for_stores(unsigned pending);

// One form of wgmma.mma_async, with its types and its last operands as they stand in the PTX.
struct Wgmma {
    unsigned n, k;
    const char *types, *modifiers;
};
// `form` must be static. With `registers`, A is in those, and its descriptor is ignored.
void wgmma(const Wgmma &form, void *d, unsigned long long a, unsigned long long b, bool add,
           const void *registers = nullptr);
void commit_multiplies();
void wait_for_multiplies(unsigned pending);

float from_f16(unsigned bits);
// These round to nearest even.
unsigned short to_f16(double value);
unsigned short to_bf16(double value);

} // namespace emulator
