/* warptile for C: matrix products, and the operators between them, on any GPU. See docs/c.md.
 *
 * A pointer must be valid, or null. Null is an error unless its parameter is optional.
 * In a struct of options, zero is each field's default: start it as {0}.
 * Handles may be used from any thread. */

#pragma once

/* cbindgen makes this file from src/. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <dlpack/dlpack.h>

// How a call ended. `wt_last_error` says more.
typedef enum wt_status {
  // It worked.
  WT_STATUS_OK = 0,
  // An operand is not aligned to its elements.
  WT_STATUS_MISALIGNED_OPERAND = 1,
  // A view leaves its memory, or an output overlaps itself or another operand.
  WT_STATUS_INVALID_LAYOUT = 2,
  // The arguments make no such operation.
  WT_STATUS_INVALID_PROBLEM = 3,
  // The request is valid, but this device cannot do it.
  WT_STATUS_NOT_SUPPORTED = 4,
  // A fault in this library, the compiler or the driver.
  WT_STATUS_INTERNAL = 5,
  // A backend, driver or compiler is not there.
  WT_STATUS_UNAVAILABLE = 6,
  // The device or the host has too little memory.
  WT_STATUS_OUT_OF_MEMORY = 7,
  // The device stopped working, and must be opened again.
  WT_STATUS_DEVICE_LOST = 8,
} wt_status;

// A device, and where operations on it go.
typedef struct wt_context wt_context;

// Operations that one call replays.
typedef struct wt_graph wt_graph;

// Memory on a device of any backend.
typedef struct wt_tensor wt_tensor;

// N x K quantised weights on a device.
typedef struct wt_weights wt_weights;

// A value for each element. A node that is pointed to twice is computed once.
//
// With no operand, `function` is "load" (of `tensor`), "integer", "number" or "complex" (from
// `number`), "acc", "previous", "row" or "column".
// With one, it is "save" (in `tensor`), "cast" (to `dtype`), an activation, "neg", "abs", "exp",
// "sqrt", "rsqrt", "ln", "sin", "cos", "re", "im" or "conj".
// With two, it is "add", "sub", "mul", "div", "pow", "min", "max", "less", "less_equal", "greater",
// "greater_equal", "equal" or "not_equal". With three, it is "select".
typedef struct wt_expr {
  const char *function;
  // Null after the last.
  const struct wt_expr *operands[3];
  const DLTensor *tensor;
  // The real part, then the imaginary one.
  double number[2];
  DLDataType dtype;
} wt_expr;

// Every pointer is optional. By default each query sees every key.
typedef struct wt_attention_options {
  // Multiplies the scores, in place of 1 / sqrt(width).
  const double *scale;
  // Makes each scaled score x into `cap * tanh(x / cap)`. 0 is no cap.
  double soft_cap;
  // Hides the keys after the one that a query is aligned with.
  bool causal;
  // Aligns the first query with the first key, and not the last with the last.
  bool top_left;
  // A sliding window: how many keys a query sees before the one that it is aligned with.
  const size_t *window_left;
  // How many it sees after that one.
  const size_t *window_right;
  // Floats are added to the scores. Of integers, zero hides a key.
  const struct wt_expr *mask;
  // One more score for each head, which counts only in the softmax's denominator.
  const DLTensor *sinks;
  // Gets a float32 for each query of each head.
  const DLTensor *log_sum_exp;
  // How many keys each sequence has.
  const DLTensor *key_lengths;
  // Where each of the packed sequences starts in Q, and where the last ends.
  const DLTensor *query_starts;
  // The same in K and V.
  const DLTensor *key_starts;
  // A row of pages for each sequence. K and V are then [pages, heads, page size, width].
  const DLTensor *block_table;
  // In it, "acc" is the result.
  const struct wt_expr *epilogue;
  // A kernel's name, in place of the one that would be selected.
  const char *kernel;
  // Into how many slices the keys are split. With 0 that is selected.
  uint32_t split_keys;
  // Room for later options. Leave it zero.
  uint64_t reserved[8];
} wt_attention_options;

// Which device to open. Zeros give the best: CUDA, else a GPU through wgpu, else the CPU.
typedef struct wt_options {
  // "cuda", "wgpu" or "cpu".
  const char *backend;
  // The device's number within the backend.
  size_t index;
  // On the CPU, how many threads work. 0 is one for each core.
  size_t threads;
  // Where the choices of tuning are kept.
  const char *tuning_file;
  // Whether to tune each class of product when it is first used.
  bool tune;
  // On CUDA, a folder from `warptile precompile`, in place of NVRTC.
  const char *precompiled;
  // Room for later options. Leave it zero.
  uint64_t reserved[8];
} wt_options;

// How a window slides. Each array has a number for each spatial axis of the image, outermost first.
typedef struct wt_window {
  // 0 is the default: 1 for a convolution, and the window's size for pooling.
  size_t stride[3];
  // 0 counts as 1.
  size_t dilation[3];
  size_t padding_before[3];
  size_t padding_after[3];
} wt_window;

// Every pointer is optional.
typedef struct wt_conv_options {
  struct wt_window window;
  // The number of groups of channels and filters. 0 counts as 1.
  size_t groups;
  // The adjoint. The filters are then [input channels, ..., output channels of a group].
  bool transposed;
  // It is broadcast to the output.
  const DLTensor *bias;
  // These five are as for `wt_matmul`.
  const char *activation;
  const struct wt_expr *epilogue;
  const char *precision;
  const char *kernel;
  uint32_t split_k;
  // Room for later options. Leave it zero.
  uint64_t reserved[8];
} wt_conv_options;

// A real or a complex number.
typedef struct wt_scalar {
  double re;
  double im;
} wt_scalar;

// `D = epilogue(activation(alpha A B + beta C + bias))`. Every pointer is optional.
typedef struct wt_matmul_options {
  // It is 1 by default.
  const struct wt_scalar *alpha;
  // Likewise. It scales `c`, which may be D.
  const struct wt_scalar *beta;
  const DLTensor *c;
  const DLTensor *bias;
  // "relu", "gelu", "gelu_tanh", "silu", "sigmoid" or "tanh".
  const char *activation;
  // Multiplies the activation of each even column by the odd one after it. D has half of B's columns.
  bool gated;
  // In it, "acc" is the result of all the above.
  const struct wt_expr *epilogue;
  // "sum", "mean", "max" or "min": the output gets one value for each row, in place of D.
  const char *reduction;
  // Reduces each column instead.
  bool reduce_columns;
  // Gets where each maximum or minimum is, as int32.
  const DLTensor *indices;
  // Where each group of rows ends. Group g takes matrix g of B, or the g-th part of the weights' rows.
  const DLTensor *ends;
  // Stores zeros in the rows of D that are in no group.
  bool zero_rest;
  // The row of A for each of the product's.
  const DLTensor *gather;
  // The row of D that each goes to.
  const DLTensor *scatter;
  // "lower" or "upper": only that triangle of D is computed.
  const char *triangle;
  // Fills the other triangle from it.
  bool mirrored;
  // Whether A and B are each conjugated.
  bool conjugate[2];
  // "nearest_even" or "toward_zero".
  const char *rounding;
  // "full", "tf32", "f16_accumulation", "split_f32" or "scaled_bf16".
  const char *precision;
  // A kernel's name, in place of the one that would be selected.
  const char *kernel;
  // Into how many slices K is split. With 0 that is selected.
  uint32_t split_k;
  // Gives each row the same bits, whatever the other rows.
  bool batch_invariant;
  // Room for later options. Leave it zero.
  uint64_t reserved[8];
} wt_matmul_options;

// One of the products of `wt_matmul_list`. `options` is optional, and has no epilogue or indices.
typedef struct wt_product {
  const DLTensor *a;
  const DLTensor *b;
  const struct wt_matmul_options *options;
  const DLTensor *d;
} wt_product;

// Every pointer is optional.
typedef struct wt_norm_options {
  const DLTensor *weight;
  const DLTensor *bias;
  // The input is first added to this, and what it then holds is normalized.
  const DLTensor *residual;
  const struct wt_expr *epilogue;
  // Room for later options. Leave it zero.
  uint64_t reserved[8];
} wt_norm_options;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// `softmax(scale Q K^T + mask) V`. Each tensor is [batch, heads, length, width]. `options` is optional.
enum wt_status wt_attention(const struct wt_context *context,
                            const DLTensor *q,
                            const DLTensor *k,
                            const DLTensor *v,
                            const struct wt_attention_options *options,
                            const DLTensor *output);

// Opens a device. `options` is optional.
enum wt_status wt_open(const struct wt_options *options, struct wt_context **context);

// Another context of the same CUDA device, whose operations go on `stream`: a `cudaStream_t` or a
// `CUstream` of that card, which may be capturing. It is cheap, and takes no tensor on the host.
// Close the device's last context only after that work has run.
enum wt_status wt_on_stream(const struct wt_context *context,
                            void *stream,
                            struct wt_context **derived);

// Another context of the same device, whose operations do not run, but are kept for `wt_graph_new`.
// Their tensors must be on the device, and those in your own memory must outlive the graph.
enum wt_status wt_recorder(const struct wt_context *context, struct wt_context **derived);

// Its backend, number, name and driver. The text lasts as long as the context.
const char *wt_describe(const struct wt_context *context);

// Blocks until the work on the device's own stream or queue has run.
enum wt_status wt_wait(const struct wt_context *context);

// Frees a context, or does nothing for null. Tensors and graphs keep its device open.
void wt_close(struct wt_context *context);

// Joins what `recorder` has been given so far.
enum wt_status wt_graph_new(const struct wt_context *recorder, struct wt_graph **graph);

// Enqueues a graph's operations in one call. `context` is any of the graph's device.
enum wt_status wt_graph_run(const struct wt_context *context, const struct wt_graph *graph);

// Frees a graph, even while it runs, or does nothing for null.
void wt_graph_free(struct wt_graph *graph);

// A convolution in one to three dimensions. The image and the output are [batch, ..., channels], and the
// filters [output channels, ..., input channels of a group], with any strides. `options` is optional.
enum wt_status wt_conv(const struct wt_context *context,
                       const DLTensor *image,
                       const DLTensor *filters,
                       const struct wt_conv_options *options,
                       const DLTensor *output);

// Pools each window of an image, which is as for `wt_conv`. `name` is "max", "average", or
// "inner_average", which leaves the padding out of the count. `size` has a number for each spatial axis.
// `window` and `epilogue` are optional.
enum wt_status wt_pool(const struct wt_context *context,
                       const char *name,
                       const DLTensor *image,
                       const size_t *size,
                       const struct wt_window *window,
                       const struct wt_expr *epilogue,
                       const DLTensor *output);

// The product of matrices, batches of them or vectors, as in NumPy. `options` is optional.
enum wt_status wt_matmul(const struct wt_context *context,
                         const DLTensor *a,
                         const DLTensor *b,
                         const struct wt_matmul_options *options,
                         const DLTensor *d);

// `count` products of any sizes, as one launch. None may use what another writes.
enum wt_status wt_matmul_list(const struct wt_context *context,
                              const struct wt_product *products,
                              size_t count);

// `A W^T`, for N x K weights. If A is float8_e4m3fn, `a_scales` has those of its blocks, as from
// `wt_quantize`. Otherwise that is null. `options` is optional.
enum wt_status wt_matmul_quantized(const struct wt_context *context,
                                   const DLTensor *a,
                                   const DLTensor *a_scales,
                                   const struct wt_weights *weights,
                                   const struct wt_matmul_options *options,
                                   const DLTensor *d);

// Copies and converts `source`, which is broadcast. This also uploads and downloads.
enum wt_status wt_copy(const struct wt_context *context,
                       const DLTensor *source,
                       const DLTensor *output);

// Stores `input` in each element of `output`.
enum wt_status wt_map(const struct wt_context *context,
                      const struct wt_expr *input,
                      const DLTensor *output);

// Softmax along the last axis. Minus infinity masks an element. `epilogue` is optional.
enum wt_status wt_softmax(const struct wt_context *context,
                          const struct wt_expr *input,
                          const struct wt_expr *epilogue,
                          const DLTensor *output);

// The norm that `kind` names, "rms" or "layer", along the last axis. `options` is optional.
enum wt_status wt_norm(const struct wt_context *context,
                       const char *kind,
                       const struct wt_expr *input,
                       double epsilon,
                       const struct wt_norm_options *options,
                       const DLTensor *output);

// Each row's "sum", "mean", "max", "min", "argmax" or "argmin". `epilogue` is optional.
enum wt_status wt_reduce(const struct wt_context *context,
                         const char *reduction,
                         const struct wt_expr *input,
                         const struct wt_expr *epilogue,
                         const DLTensor *output);

// Each row's `k` largest or smallest elements, best first, and their columns as int32.
enum wt_status wt_topk(const struct wt_context *context,
                       const struct wt_expr *input,
                       size_t k,
                       bool largest,
                       const DLTensor *values,
                       const DLTensor *indices);

// `output[.., i, :] = table[.., indices[.., i], :]`, or zeros where an index is out of range.
// `epilogue` is optional.
enum wt_status wt_gather(const struct wt_context *context,
                         const DLTensor *table,
                         const DLTensor *indices,
                         const struct wt_expr *epilogue,
                         const DLTensor *output);

// As `wt_gather`, from a table of quantised weights.
enum wt_status wt_gather_quantized(const struct wt_context *context,
                                   const struct wt_weights *weights,
                                   const DLTensor *indices,
                                   const struct wt_expr *epilogue,
                                   const DLTensor *output);

// Decodes every weight into an N x K output.
enum wt_status wt_dequantize(const struct wt_context *context,
                             const struct wt_weights *weights,
                             const DLTensor *output);

// Rounds floats to float8_e4m3fn `codes`, with a float32 scale for each 128 elements of a row.
enum wt_status wt_quantize(const struct wt_context *context,
                           const DLTensor *input,
                           const DLTensor *codes,
                           const DLTensor *scales);

// `table[.., indices[.., i], :] = rows[.., i, :]`. An index that is out of range is skipped.
// `epilogue` is optional.
enum wt_status wt_scatter(const struct wt_context *context,
                          const DLTensor *rows,
                          const DLTensor *indices,
                          const struct wt_expr *epilogue,
                          const DLTensor *table);

// Sorts `[tokens, k]` choices of experts into the rows of a grouped product. The outputs are int32:
// where each expert's rows end, each row's token to gather, and each choice's row to combine.
enum wt_status wt_route(const struct wt_context *context,
                        const DLTensor *choices,
                        const DLTensor *ends,
                        const DLTensor *tokens,
                        const DLTensor *rows);

// `output[.., i, :]` is the sum over j of `weights[.., i, j] * table[.., indices[.., i, j], :]`. An
// index that is no row adds nothing. `epilogue` is optional.
enum wt_status wt_combine(const struct wt_context *context,
                          const DLTensor *table,
                          const DLTensor *indices,
                          const DLTensor *weights,
                          const struct wt_expr *epilogue,
                          const DLTensor *output);

// Why this thread's last call that failed did so. It is never null, and lasts until the next failure.
const char *wt_last_error(void);

// A packed tensor of zeros, with `ndim` axes.
enum wt_status wt_tensor_new(const struct wt_context *context,
                             DLDataType dtype,
                             int32_t ndim,
                             const int64_t *shape,
                             struct wt_tensor **tensor);

// The whole tensor as an operand, which is valid while the tensor lives. Its device is `kDLExtDev`,
// and its data is opaque. For any other view, give it your own shape, strides and `byte_offset`.
DLTensor wt_tensor_view(const struct wt_tensor *tensor);

// Frees a tensor once the work and the graphs that use it are done, or does nothing for null.
void wt_tensor_free(struct wt_tensor *tensor);

// From the uint8 matrix of a GGUF tensor's `blocks`, of a `type` such as "q4_k".
enum wt_status wt_weights_from_gguf(const struct wt_context *context,
                                    const char *type,
                                    const DLTensor *blocks,
                                    struct wt_weights **weights);

// From a layer whose `format` is "gptq", "gptq_v2" or "awq". `g_idx` is optional, and a
// `group_size` of 0 is worked out from the shapes.
enum wt_status wt_weights_from_checkpoint(const struct wt_context *context,
                                          const char *format,
                                          const DLTensor *qweight,
                                          const DLTensor *qzeros,
                                          const DLTensor *scales,
                                          const DLTensor *g_idx,
                                          size_t group_size,
                                          struct wt_weights **weights);

// From rows of `k` codes in groups, as ONNX and MLX pack them. `zero_points`, which are packed too
// or else floats, and `biases` are optional.
enum wt_status wt_weights_from_groups(const struct wt_context *context,
                                      const DLTensor *codes,
                                      const DLTensor *scales,
                                      const DLTensor *zero_points,
                                      const DLTensor *biases,
                                      uint32_t bits,
                                      size_t group_size,
                                      size_t k,
                                      struct wt_weights **weights);

// From float8_e4m3fn `codes`, and the `scales` that multiply their blocks of 128 x 128.
enum wt_status wt_weights_from_block_fp8(const struct wt_context *context,
                                         const DLTensor *codes,
                                         const DLTensor *scales,
                                         struct wt_weights **weights);

// Rounds a matrix of floats to codes of so many `bits`, with a scale and a zero point for each group.
enum wt_status wt_weights_from_floats(const struct wt_context *context,
                                      const DLTensor *values,
                                      uint32_t bits,
                                      size_t group_size,
                                      struct wt_weights **weights);

// Frees weights once the work and the graphs that use them are done, or does nothing for null.
void wt_weights_free(struct wt_weights *weights);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus
