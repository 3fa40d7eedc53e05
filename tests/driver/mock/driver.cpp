// A stand-in for NVIDIA's driver. It keeps memory, streams and graphs in order, and ends the
// process at the first call that a real driver would refuse or that could corrupt memory. It runs
// no kernel, but computes the one product that opening a card asks for.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "mock.h"

namespace {

using Address = std::uint64_t;
using Work = std::vector<std::function<void()>>;
enum Status { OK, OUT_OF_MEMORY = 2, NO_BINARY = 209, NOT_READY = 600, ILLEGAL_ADDRESS = 700 };

// Work waits here until the host waits for it, which is as late as a card may run it.
struct Stream {
    std::deque<std::function<void()>> queued;
    Work *capture = nullptr;
    bool has_launched = false;
};

// Its stream runs as far as the event when another must wait for it.
struct Event {
    Stream *stream = nullptr;
    std::shared_ptr<bool> has_passed;
};

struct Block {
    std::size_t size;
    std::vector<char> bytes; // As far as they have been written.
};

struct Module {
    std::string name;
    unsigned shared_bytes = 48 << 10;
};

struct LaunchConfig {
    unsigned grid[3], block[3], shared_bytes;
    Stream *stream;
};

char primary_context;
thread_local int entered;
enum CaptureMode { GLOBAL, RELAXED = 2 };
thread_local int capture_mode = GLOBAL;
std::set<Stream *> global_captures;
Stream default_stream;
// Addresses are never used twice, so a stale one is noticed.
std::map<Address, Block> blocks;
constexpr Address FIRST_ADDRESS = 1ull << 40;
Address next_address = FIRST_ADDRESS;
std::size_t used;
// Contexts, streams, modules, events and graphs.
int handles;
// What the next pair of events will show.
float elapsed_ms = 10;

void require(bool condition, const char *rule) {
    if (condition) return;
    std::fprintf(stderr, "the mock driver requires that %s\n", rule);
    std::abort();
}

Stream &of(Stream *stream) { return Address(stream) > 1 ? *stream : default_stream; }

auto block_at(Address address, std::size_t bytes = 1) {
    auto block = blocks.upper_bound(address);
    if (block == blocks.begin()) return blocks.end();
    --block;
    return address + bytes <= block->first + block->second.size ? block : blocks.end();
}

char *bytes_at(Address address, std::size_t count) {
    const auto block = block_at(address, count);
    require(block != blocks.end(), "a copy stays within live memory");
    auto &bytes = block->second.bytes;
    bytes.resize(std::max(bytes.size(), address - block->first + count));
    return &bytes[address - block->first];
}

void enqueue(Stream *stream, std::function<void()> work, bool capturable = false) {
    require(capturable || !of(stream).capture, "only kernels and events are captured");
    if (of(stream).capture) return of(stream).capture->push_back(std::move(work));
    of(stream).queued.push_back(std::move(work));
}

void advance(Stream *stream, const bool *until = nullptr) {
    auto &queued = of(stream).queued;
    while (!(until && *until) && !queued.empty()) {
        const auto work = std::move(queued.front());
        queued.pop_front();
        work();
    }
}

void spare_captures() {
    require(global_captures.empty() || capture_mode == RELAXED, "no call voids a capture");
}

// A·Bᵀ of packed matrices, from the parameters of a kernel with no epilogue.
std::function<void()> known_product(const Address *params) {
    const Address a = params[0], b = params[7], d = params[14];
    const auto *sizes = reinterpret_cast<const unsigned *>(params + 21);
    return [=, m = sizes[0], n = sizes[1], k = sizes[2]] {
        const auto at = [](Address first, unsigned i) -> float & {
            return *static_cast<float *>(static_cast<void *>(bytes_at(first + 4 * i, 4)));
        };
        for (unsigned i = 0; i < m * n; i++) {
            float sum = float(mock::setting("MOCK_ERROR", 0));
            for (unsigned j = 0; j < k; j++) sum += at(a, i / n * k + j) * at(b, i % n * k + j);
            at(d, i) = sum;
        }
    };
}

void release(Address address) {
    require(blocks.count(address), "memory is freed once");
    used -= blocks[address].size;
    blocks.erase(address);
}

template <typename T> int make(T **handle, T value = {}) {
    handles++;
    *handle = new T(std::move(value));
    return OK;
}

template <typename T> int destroy(T *handle) {
    handles--;
    delete handle;
    return OK;
}

template <typename T> int answer(T *place, T value) {
    *place = value;
    return OK;
}

} // namespace

#define LOCK const std::lock_guard lock(mock::mutex)
// How a call that needs a context begins. Once the card is lost, all of them fail.
#define IN_CONTEXT                                                                                 \
    LOCK;                                                                                          \
    require(entered > 0, "a context is current");                                                  \
    if (mock::setting("MOCK_LOST", 0)) return ILLEGAL_ADDRESS

extern "C" {

// The journal since the last call.
const char *mock_journal() {
    LOCK;
    static std::string taken;
    taken = std::exchange(mock::journal, "");
    return taken.c_str();
}

// What has yet to be freed, destroyed, released or popped.
int mock_outstanding() { return handles + int(blocks.size()) + entered; }

// The card

int cuInit(unsigned) { return OK; }
int cuDriverGetVersion(int *version) { return answer(version, mock::setting("MOCK_CUDA", 12090)); }
int cuGetErrorString(int, const char **text) { return answer(text, "a mock error"); }
int cuDeviceGetCount(int *count) { return answer(count, 1); }
int cuDeviceGet(int *device, int ordinal) { return answer(device, ordinal); }
int cuDeviceGetName(char *name, int size, int) { return std::snprintf(name, size, "Mock") < 0; }
int cuDeviceGetPCIBusId(char *id, int size, int) { return std::snprintf(id, size, "0:0:0.0") < 0; }

int cuDeviceGetAttribute(int *value, int attribute, int) {
    const int arch = mock::setting("MOCK_ARCH", 75);
    const int shared_kib = arch == 90 ? 227 : arch == 80 ? 163 : arch > 80 ? 99 : 64;
    switch (attribute) {
    case 8: return answer(value, 48 << 10);          // Shared memory
    case 16: return answer(value, 40);               // Processors
    case 38: return answer(value, 1 << 20);          // L2 cache
    case 75: return answer(value, arch / 10);        // Compute capability, major
    case 76: return answer(value, arch % 10);        // and minor
    case 97: return answer(value, shared_kib << 10); // Shared memory on request
    case 115: return answer(value, mock::setting("MOCK_POOLS", 1));
    default: return answer(value, 0);
    }
}

// Contexts and streams

int cuDevicePrimaryCtxRetain(char **context, int) {
    LOCK;
    handles++;
    return answer(context, &primary_context);
}

int cuDevicePrimaryCtxRelease_v2(int) {
    LOCK;
    require(handles-- > 0, "a context is retained before it is released");
    return OK;
}

int cuCtxPushCurrent_v2(const char *context) {
    require(context == &primary_context, "the context is a real one");
    entered++;
    return OK;
}

int cuCtxPopCurrent_v2(char **context) {
    require(entered-- > 0, "a context is pushed before it is popped");
    return answer(context, &primary_context);
}

int cuCtxGetDevice(int *device) { return answer(device, 0); }
int cuStreamGetCtx(Stream *, char **context) { return answer(context, &primary_context); }
int cuStreamIsCapturing(Stream *stream, int *status) {
    IN_CONTEXT;
    return answer(status, int(of(stream).capture != nullptr));
}

int cuStreamCreate(Stream **stream, unsigned) {
    IN_CONTEXT;
    return make(stream);
}

int cuStreamDestroy_v2(Stream *stream) {
    IN_CONTEXT;
    advance(stream);
    return destroy(stream);
}

int cuStreamSynchronize(Stream *stream) {
    IN_CONTEXT;
    require(!of(stream).capture, "nothing waits for a capture");
    spare_captures();
    advance(stream);
    mock::note("wait");
    return OK;
}

// Memory

int cuMemAlloc_v2(Address *address, std::size_t size) {
    IN_CONTEXT;
    spare_captures();
    if (size > (std::size_t(mock::setting("MOCK_MIB", 1 << 16)) << 20) - used) return OUT_OF_MEMORY;
    used += size;
    blocks[next_address] = {size, {}};
    mock::note("allocate");
    return answer(address, std::exchange(next_address, next_address + size / 256 * 256 + 512));
}

int cuMemAllocAsync(Address *address, std::size_t size, Stream *stream) {
    require(!of(stream).capture, "a capture allocates nothing");
    return cuMemAlloc_v2(address, size);
}

int cuMemFree_v2(Address address) {
    IN_CONTEXT;
    release(address);
    mock::note("free");
    return OK;
}

int cuMemFreeAsync(Address address, Stream *stream) {
    IN_CONTEXT;
    spare_captures();
    enqueue(stream, [=] { release(address); });
    mock::note("free");
    return OK;
}

// Only ever given a new block, which reads as zeros already.
int cuMemsetD8Async(Address address, unsigned char, std::size_t size, Stream *stream) {
    IN_CONTEXT;
    enqueue(stream, [=] { require(block_at(address, size) != blocks.end(), "memory is live"); });
    return OK;
}

int cuMemcpyHtoDAsync_v2(Address to, const void *from, std::size_t size, Stream *stream) {
    IN_CONTEXT;
    enqueue(stream, [=] { std::memcpy(bytes_at(to, size), from, size); });
    return OK;
}

int cuMemcpyDtoHAsync_v2(void *to, Address from, std::size_t size, Stream *stream) {
    IN_CONTEXT;
    enqueue(stream, [=] { std::memcpy(to, bytes_at(from, size), size); });
    return OK;
}

int cuPointerGetAttributes(unsigned count, const int *asked, Address **answers, Address pointer) {
    IN_CONTEXT;
    enum { DEVICE_POINTER = 3, RANGE_START = 11, RANGE_SIZE = 12 };
    std::map<int, Address> known;
    if (const auto block = block_at(pointer); block != blocks.end())
        known = {{DEVICE_POINTER, pointer},
                 {RANGE_START, block->first},
                 {RANGE_SIZE, block->second.size}};
    for (unsigned i = 0; i < count; i++) *answers[i] = known[asked[i]];
    return OK;
}

// Kernels

int cuModuleLoadData(Module **module, const char *code) {
    IN_CONTEXT;
    char form[8] = "", name[200] = "";
    int arch = 0;
    std::sscanf(code, "%7s %d %199s", form, &arch, name);
    const int card = mock::setting("MOCK_ARCH", 75);
    const bool takes_cubin = arch / 10 == card / 10 && mock::setting("MOCK_CUBINS", 1);
    if (arch > card || (!std::strcmp(form, "cubin") && !takes_cubin)) return NO_BINARY;
    mock::note(std::string("load ") + form + " " + std::to_string(arch) + " " + name);
    return make(module, {name});
}

int cuModuleGetFunction(Module **function, Module *module, const char *) {
    return answer(function, module);
}

int cuFuncSetAttribute(Module *function, int, unsigned bytes) {
    return answer(&function->shared_bytes, bytes);
}

int cuModuleUnload(Module *module) {
    IN_CONTEXT;
    return destroy(module);
}

int cuTensorMapEncodeTiled(void *, int, unsigned rank, Address address, const Address *extents,
                           const Address *strides, const unsigned *box, const unsigned *, int, int,
                           int, int) {
    IN_CONTEXT;
    require(address % 16 == 0 && block_at(address) != blocks.end(), "a map is of aligned memory");
    for (unsigned i = 0; i < rank; i++) {
        require(extents[i] > 0 && box[i] > 0 && box[i] <= 256, "a map's extents are in range");
        require(i == 0 || strides[i - 1] % 16 == 0, "a map's strides are aligned");
    }
    return OK;
}

int cuTensorMapEncodeIm2col(void *map, int, unsigned rank, Address address, const Address *extents,
                            const Address *strides, const int *, const int *, unsigned channels,
                            unsigned pixels, const unsigned *steps, int, int, int, int) {
    const unsigned box[] = {channels, pixels, 1, 1, 1};
    return cuTensorMapEncodeTiled(map, 0, rank, address, extents, strides, box, steps, 0, 0, 0, 0);
}

int cuLaunchKernelEx(const LaunchConfig *config, const Module *function, Address **arguments,
                     void **) {
    IN_CONTEXT;
    const auto [x, y, z] = config->grid;
    require(x > 0 && y - 1 < 65535 && z - 1 < 65535, "a grid is in range");
    require(config->shared_bytes <= function->shared_bytes, "a kernel asks for its shared memory");
    // Parameters start with two tensors of seven words each, unless the first has more axes or is
    // interleaved. Its further words are no address.
    const Address first = arguments[0][0], second = arguments[0][7];
    const auto run = [=] {
        for (const Address address : {first, second})
            require(address < FIRST_ADDRESS || address >= next_address ||
                        block_at(address) != blocks.end(),
                    "a kernel's memory is live");
        mock::note("run");
    };
    enqueue(config->stream, run, true);
    const bool is_first = !std::exchange(of(config->stream).has_launched, true);
    if (is_first && x * y * z == 1 && function->name.find("_f32_f32_kk") != std::string::npos)
        enqueue(config->stream, known_product(arguments[0]), true);
    if (function->name.rfind("sm75", 0) == 0)
        enqueue(
            config->stream, [] { elapsed_ms = float(mock::setting("MOCK_SM75_MS", 10)); }, true);
    std::string shape;
    for (const unsigned number : {x, y, z, config->block[0], config->shared_bytes})
        shape += " " + std::to_string(number);
    mock::note("launch " + function->name + shape + " on " +
               std::to_string(Address(config->stream)) + " with " + std::to_string(first) + " " +
               std::to_string(second));
    return OK;
}

// Graphs and events

int cuThreadExchangeStreamCaptureMode(int *mode) {
    return answer(mode, std::exchange(capture_mode, *mode));
}

int cuStreamBeginCapture_v2(Stream *stream, int mode) {
    IN_CONTEXT;
    if (mode == GLOBAL) global_captures.insert(stream);
    return make(&stream->capture);
}

int cuStreamEndCapture(Stream *stream, Work **graph) {
    IN_CONTEXT;
    global_captures.erase(stream);
    return answer(graph, std::exchange(stream->capture, nullptr));
}

int cuGraphInstantiateWithFlags(Work **executable, const Work *graph, std::uint64_t) {
    IN_CONTEXT;
    return make(executable, *graph);
}

int cuGraphLaunch(const Work *graph, Stream *stream) {
    IN_CONTEXT;
    for (const auto &work : *graph) enqueue(stream, work);
    return OK;
}

int cuGraphDestroy(Work *graph) {
    IN_CONTEXT;
    return destroy(graph);
}

int cuEventCreate(Event **event, unsigned) {
    IN_CONTEXT;
    return make(event);
}

int cuEventRecord(Event *event, Stream *stream) {
    IN_CONTEXT;
    *event = {stream, std::make_shared<bool>()};
    enqueue(stream, [flag = event->has_passed] { *flag = true; });
    return OK;
}

int cuStreamWaitEvent(Stream *stream, const Event *event, unsigned) {
    IN_CONTEXT;
    enqueue(stream, [own = *event] { advance(own.stream, own.has_passed.get()); });
    mock::note("delay " + std::to_string(Address(stream)));
    return OK;
}

int cuEventQuery(const Event *event) {
    IN_CONTEXT;
    spare_captures();
    return *event->has_passed ? OK : NOT_READY;
}

int cuEventDestroy_v2(Event *event) {
    IN_CONTEXT;
    return destroy(event);
}

int cuGraphExecDestroy(Work *graph) { return cuGraphDestroy(graph); }
int cuGraphUpload(Work *, Stream *) { return OK; }
int cuEventRecordWithFlags(Event *, Stream *, unsigned) { return OK; }
int cuEventElapsedTime(float *milliseconds, Event *, Event *) {
    LOCK;
    return answer(milliseconds, std::exchange(elapsed_ms, 10.f));
}
}
