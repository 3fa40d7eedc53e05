// What the parts of the runtime share.
#pragma once
#include <cstddef>
#include <cstdint>
#include <vector>

#include "emulator.h"

namespace emulator {

constexpr unsigned LANES = 32;
// The threads in four of Hopper's blocks.
constexpr unsigned MOST_FIBERS = 1536;

// Memory lies at fixed addresses, so that the caller can put them in the kernel's parameters.
// Region 0 is shared memory and region i + 1 is buffer i; far more is left out between them.
constexpr std::uintptr_t FIRST_REGION = 1ull << 40, REGION_SPACING = 1ull << 36;
constexpr unsigned REGIONS = 24;

// Reports the running thread's mistake and ends the program.
[[noreturn]] __attribute__((format(printf, 1, 2))) void fault(const char *format, ...);

// threads.cpp

struct Launch {
    unsigned grid[3], cluster, threads;
    const void *params, *maps;
};
void run_grid(const Launch &launch);

// Lets other warps run. If none of them then makes progress, that is a deadlock.
void idle();
void note_progress();
bool has_ended(unsigned rank);

// What one lane brings to an instruction that its whole warp runs together.
struct Operands {
    const void *form;
    void *result;
    const void *a, *b;
};
using Lanes = Operands[LANES];
using WarpInstruction = void (*)(const Lanes &lanes);
// Waits until every lane has come to the same instruction and form, and runs it once.
void rendezvous(WarpInstruction instruction, const Operands &operands);

// memory.cpp

unsigned char *map_region(unsigned index, std::size_t bytes);
void map_shared_memory(std::size_t block_bytes, unsigned cluster);
// The memory at an address of the cluster's.
unsigned char *shared_at(unsigned address);
// Poisons shared memory, and forgets the copies that the last cluster left unfinished.
void begin_cluster();
void end_cluster();
// Everything before it is ordered before everything after it, within the cluster.
void pass_barrier();

enum class Kind { read, write, atomic };
// Checks an access to 16 aligned bytes of shared memory that is no one thread's own.
void check_row(Kind kind, const void *row);
// The same for any bytes.
void check_together(Kind kind, const void *address, std::size_t size);
void check_bytes(Kind kind, const void *address, std::size_t size);
// While a copy is on its way to a row, no one may touch it.
void set_awaited(const void *row, bool awaited, unsigned size = 16);

// The rows that one issuer's unfinished instructions are reading. No one may write to them.
class Loans {
  public:
    void borrow(const void *row);
    void commit() { groups++; }
    // Gives back those of all groups but the newest `pending`.
    void wait(unsigned pending);

  private:
    struct Loan {
        const void *row;
        unsigned group;
    };
    std::vector<Loan> loans;
    unsigned groups = 0;
};

// engine.cpp

// Where the hardware puts a byte of lines this long: it XORs the number of the byte's 128 into that
// of its 16.
constexpr unsigned swizzled(unsigned address, unsigned line_bytes) {
    return address ^ address / 128 % (line_bytes / 16) * 16;
}

// formats.cpp

unsigned width(Type type);
// Element i of some registers, or of a row.
double element(Type type, const void *registers, unsigned i);
void set_element(Type type, void *registers, unsigned i, double sum);

} // namespace emulator
