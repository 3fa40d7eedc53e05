// Reads a launch from standard input, runs it, and writes its buffers to standard output.
//
// The input is 64-bit numbers: the grid's x, y and z, the blocks in a cluster, the threads and
// shared bytes of a block, and the number of buffers. The parameters, the tensor maps and the
// buffers follow, each after its length.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

#include "runtime.h"

namespace emulator {

void fault(const char *format, ...) {
    const Place &at = place();
    std::fprintf(stderr, "thread %u of block (%u, %u, %u): ", at.thread, at.block[0], at.block[1],
                 at.block[2]);
    va_list arguments;
    va_start(arguments, format);
    std::vfprintf(stderr, format, arguments);
    va_end(arguments);
    std::_Exit(1);
}

namespace {

// A kernel that never ends must not hang the tests.
constexpr unsigned LONGEST_SECONDS = 300;

void read_bytes(void *to, std::size_t bytes) {
    if (std::fread(to, 1, bytes, stdin) != bytes) fault("the launch is cut short");
}

std::uint64_t read_number(const char *name, std::uint64_t most) {
    unsigned long long number = 0;
    read_bytes(&number, sizeof number);
    if (number > most) fault("%s is %llu, which is too much", name, number);
    return number;
}

int run() {
    alarm(LONGEST_SECONDS);
    alignas(16) static unsigned char params[4096];
    static TensorMap maps[3];
    const Launch launch = {{unsigned(read_number("the grid's x", INT32_MAX)),
                            unsigned(read_number("the grid's y", 65535)),
                            unsigned(read_number("the grid's z", 65535))},
                           unsigned(read_number("the cluster's size", 4)),
                           unsigned(read_number("the block's size", MOST_THREADS)),
                           params,
                           maps};
    map_shared_memory(read_number("shared memory", 227 << 10), launch.cluster);
    const auto count = unsigned(read_number("the number of buffers", REGIONS - 1));

    const std::size_t given = read_number("the size of the parameters", sizeof params);
    if (PARAMS_BYTES != 0 && (given < PARAMS_BYTES || given >= PARAMS_BYTES + 16))
        fault("the kernel takes %u bytes of parameters, but got %zu", PARAMS_BYTES, given);
    read_bytes(params, given);
    read_bytes(maps, read_number("the size of the tensor maps", sizeof maps));

    unsigned char *buffers[REGIONS] = {};
    std::size_t sizes[REGIONS] = {};
    for (unsigned i = 0; i < count; i++) {
        sizes[i] = read_number("a buffer's size", REGION_SPACING / 2);
        buffers[i] = map_region(i + 1, sizes[i]);
        read_bytes(buffers[i], sizes[i]);
    }
    run_grid(launch);
    for (unsigned i = 0; i < count; i++) std::fwrite(buffers[i], 1, sizes[i], stdout);
    return std::fflush(stdout);
}

} // namespace
} // namespace emulator

int main() { return emulator::run(); }
