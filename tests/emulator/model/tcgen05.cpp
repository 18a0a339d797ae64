// Blackwell's tensor cores and tensor memory, after the PTX ISA's chapter on tcgen05. Descriptors
// are decoded from its tables, not by the headers under test.
#include <cuda_runtime.h>

#include <cstring>

#include "shared_memory.hpp"

namespace emulator {
namespace {

enum class Kind { kBf16, kE4m3, kMxfp4, kNvfp4 };

uint32_t field(uint64_t word, int first, int bits) { return word >> first & ((1u << bits) - 1); }

unsigned group_size(const Instruction& in) { return in.has("cta_group::2") ? 2 : 1; }

uint32_t& cell(unsigned rank, uint32_t lane, uint32_t column) {
  Block& owner = cluster().blocks.at(rank);
  require(lane < Block::kTmemLanes && column < owner.tmem_columns,
          "an access outside the allocated tensor memory");
  return owner.tmem[lane * Block::kTmemColumns + column];
}

// The byte `k` bytes along K in `row`, by the canonical layouts. An MN-major operand has 16 bits.
uint8_t operand_byte(uint64_t descriptor, unsigned rank, bool mn_major, uint32_t row, uint32_t k) {
  require(field(descriptor, 46, 15) == 1, "a matrix descriptor's fixed bits are wrong");
  const uint32_t start = field(descriptor, 0, 14) << 4, leading = field(descriptor, 16, 14) << 4;
  const uint32_t stride = field(descriptor, 32, 14) << 4, mode = field(descriptor, 61, 3);
  require(mode % 2 == 0 && !(mn_major && mode == 0), "no model of this swizzle mode");
  const uint32_t width = mode == 0 ? 16 : 256 >> mode / 2;
  const uint32_t offset =
      mn_major ? 2 * row / width * leading + 2 * row % width + k / 16 * stride + k / 2 % 8 * width +
                     k % 2
               : row / 8 * stride + row % 8 * width + k / width * leading + k % width;
  return *shared_bytes(in_block(swizzle(start + offset, width), rank), 1);
}

struct Mma {
  Kind kind;
  unsigned blocks, first_rank;
  bool a_in_tmem, accumulate;
  uint32_t d, instruction, a_scales, b_scales;
  uint64_t a, b;

  bool scaled() const { return kind == Kind::kMxfp4 || kind == Kind::kNvfp4; }
  uint32_t columns() const { return field(instruction, 17, 6) << 3; }

  void check() const {
    const uint32_t rows =
        scaled() ? field(instruction, 27, 2) << 7 : field(instruction, 24, 5) << 4;
    require(rows == 128 * blocks, "no model of this M");
    require(columns() >= 16 && columns() <= 256 && columns() % 16 == 0, "an invalid N");
    const uint32_t type = kind == Kind::kE4m3 ? 0 : 1;
    require(field(instruction, 7, 3) == type && field(instruction, 10, 3) == type,
            "the operands' types are wrong");
    require(scaled() || field(instruction, 4, 2) == 1, "the sums are not FP32");
    require(field(instruction, 23, 1) == (kind == Kind::kMxfp4), "the scales' type is wrong");
    require(kind == Kind::kBf16 || field(instruction, 15, 2) == 0, "no model of this transpose");
    constexpr uint32_t kAlwaysClear = 0x8000604f, kClearIfScaled = 0x07000000;
    require((instruction & (kAlwaysClear | (scaled() ? kClearIfScaled : 0x60000000))) == 0,
            "a reserved, sparsity or negation bit is set");
  }

  // One row's values for the instruction's 32 bytes. Its scales are in lane `row` % 32 of every
  // quarter, `row` / 32 columns on.
  template <typename Byte>
  std::vector<float> decode(Byte byte, unsigned rank, uint32_t row, uint32_t scales,
                            uint32_t first_scale) const {
    std::vector<float> values;
    for (uint32_t k = 0; k < 32; ++k) {
      if (kind == Kind::kE4m3) values.push_back(e4m3_value(byte(k)));
      if (kind == Kind::kBf16 && k % 2) values.push_back(bf16_value(byte(k - 1) | byte(k) << 8));
      if (!scaled()) continue;
      const uint32_t block = first_scale + k / (kind == Kind::kMxfp4 ? 16 : 8);
      require(block < 4, "a scale outside its column");
      const uint8_t code = cell(rank, row % 128, scales + row / 32) >> 8 * block;
      const float scale = kind == Kind::kMxfp4 ? e8m0_value(code) : e4m3_value(code & 0x7f);
      values.push_back(e2m1_value(byte(k) & 15) * scale);
      values.push_back(e2m1_value(byte(k) >> 4) * scale);
    }
    return values;
  }

  void run_in(unsigned rank) const {
    const uint32_t held = columns() / blocks;
    std::vector<std::vector<float>> b_rows;
    for (uint32_t n = 0; n < columns(); ++n) {
      const auto byte = [&](uint32_t k) {
        return operand_byte(b, first_rank + n / held, field(instruction, 16, 1), n % held, k);
      };
      b_rows.push_back(decode(byte, rank, n, b_scales, field(instruction, 4, 2)));
    }
    for (uint32_t m = 0; m < 128; ++m) {
      const auto byte = [&](uint32_t k) -> uint8_t {
        if (a_in_tmem) return cell(rank, m, a + k / 4) >> k % 4 * 8;
        return operand_byte(a, rank, field(instruction, 15, 1), m, k);
      };
      const std::vector<float> row = decode(byte, rank, m, a_scales, field(instruction, 29, 2));
      for (uint32_t n = 0; n < columns(); ++n) {
        uint32_t& bits = cell(rank, m, d + n);
        float sum = accumulate ? __uint_as_float(bits) : 0;
        for (size_t k = 0; k < row.size(); ++k) sum += row[k] * b_rows[n][k];
        bits = __float_as_uint(sum);
      }
    }
  }
};

void mma(const Instruction& in) {
  Mma op{};
  op.kind = in.has("kind::f16")      ? Kind::kBf16
            : in.has("kind::f8f6f4") ? Kind::kE4m3
            : in.has("2X")           ? Kind::kMxfp4
                                     : Kind::kNvfp4;
  op.blocks = group_size(in);
  op.first_rank = thread().rank;
  require(op.first_rank % op.blocks == 0, "the odd block of a pair issued an MMA");
  op.a_in_tmem = std::strstr(in.text, "[%1]") != nullptr;
  op.d = in[0], op.a = in[1], op.b = in[2], op.instruction = in[3];
  if (op.scaled()) op.a_scales = in[4], op.b_scales = in[5];
  op.accumulate = in[op.scaled() ? 6 : 4];
  op.check();
  cluster().in_order.push_back([op] {
    for (unsigned i = 0; i < op.blocks; ++i) op.run_in(op.first_rank + i);
  });
}

void copy_to_tmem(const Instruction& in) {
  require(in.has("32x128b.warpx4"), "no model of this shape of tcgen05.cp");
  for (unsigned rank = thread().rank; rank < thread().rank + group_size(in); ++rank) {
    cluster().in_order.push_back([rank, to = uint32_t(in[0]), descriptor = in[1]] {
      for (uint32_t lane = 0; lane < Block::kTmemLanes; ++lane) {
        for (uint32_t k = 0; k < 16; ++k) {
          reinterpret_cast<uint8_t*>(&cell(rank, lane, to + k / 4))[k % 4] =
              operand_byte(descriptor, rank, false, lane % 32, k);
        }
      }
    });
  }
}

void commit(const Instruction& in) {
  const uint64_t blocks = in.has("multicast") ? in[1] : 1u << (in[0] >> kRankShift);
  cluster().in_order.push_back([blocks, address = in[0]] {
    for (unsigned rank = 0; rank < 16; ++rank) {
      if (blocks >> rank & 1) signal_mbarrier(in_block(address, rank), 1, 0);
    }
  });
}

// The thread's own cell `column` columns from `address`.
uint32_t& own_cell(uint32_t address, uint32_t column) {
  require(address >> 16 == thread().flat / 32 % 4 * 32, "a warp reached for another's lanes");
  return cell(thread().rank, (address >> 16) + lane(), (address & 0xffff) + column);
}

void require_uniform(uint64_t value) {
  require(from_lane(value, 0) == value, "the lanes of a warp disagree on an operand");
}

void load(const Instruction& in) {
  require(in.has("32x32b.x32."), "no model of this shape of tcgen05.ld");
  require_uniform(in[32]);
  for (uint32_t i = 0; i < 32; ++i) in.set(i, own_cell(in[32], i));
}

// It lands when the thread waits for it.
void store(const Instruction& in) {
  require(in.has("32x32b.x16."), "no model of this shape of tcgen05.st");
  require_uniform(in[0]);
  for (uint32_t i = 0; i < 16; ++i) {
    thread().open_copies.push_back([&to = own_cell(in[0], i), word = in[1 + i]] { to = word; });
  }
}

void wait_for_stores(const Instruction&) {
  for (const Action& write : std::exchange(thread().open_copies, {})) write();
  __syncwarp();
}

void allocate(const Instruction& in) {
  require_uniform(in[1]);
  if (lane() != 0) return;
  require(block().tmem_columns == 0, "no model of a second allocation");
  block().tmem.assign(Block::kTmemLanes * Block::kTmemColumns, 0xffffffff);
  block().tmem_columns = in[1];
  std::memset(shared_bytes(in[0], 4), 0, 4);
}

void deallocate(const Instruction& in) {
  require_uniform(in[0]);
  if (lane() != 0) return;
  require(in[0] == 0 && in[1] == block().tmem_columns, "what is freed was not allocated");
  block().tmem_columns = 0;
}

const bool kAdded = add_handlers({
    {"tcgen05.mma", mma},
    {"tcgen05.cp", copy_to_tmem},
    {"tcgen05.commit", commit},
    {"tcgen05.ld", load},
    {"tcgen05.st", store},
    {"tcgen05.wait::st", wait_for_stores},
    {"tcgen05.wait::ld", [](const Instruction&) { __syncwarp(); }},
    {"tcgen05.alloc", allocate},
    {"tcgen05.dealloc", deallocate},
    {"tcgen05.relinquish_alloc_permit", [](const Instruction&) { __syncwarp(); }},
    {"tcgen05.fence", [](const Instruction&) {}},
});

}  // namespace
}  // namespace emulator
