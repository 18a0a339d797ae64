// The order in which tiles of queries are worked on.
#ifndef HAWKEYE_ATTENTION_JOB_ORDER_H
#define HAWKEYE_ATTENTION_JOB_ORDER_H

namespace hawkeye::families::attention {

/// Jobs go section by section, so that the keys and values in use fit L2, and last tile first
/// within a section: under a causal mask that is longest first, so that blocks finish together. An
/// incomplete section comes first.
struct JobOrder {
  int sequences;  ///< Heads in all batch entries.
  int tiles;      ///< In one sequence.
  int section;    ///< Sequences that are worked on together.

  struct Place {
    int sequence, tile;
  };

  __host__ __device__ unsigned jobs() const { return sequences * tiles; }

  /// For an index below `jobs()`.
  __device__ Place at(unsigned index) const {
    const int rank = index / tiles;
    const int remainder = sequences % section;
    const int size = rank < remainder ? remainder : section;
    const int first = rank < remainder ? 0 : rank - (rank - remainder) % size;
    const int within = index - first * tiles;
    return {first + within % size, tiles - 1 - within / size};
  }
};

}  // namespace hawkeye::families::attention

#endif
