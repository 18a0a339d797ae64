// On Hopper, a product of very few rows may compute its own A, by a hook of the rows family. A norm
// then costs no launch, and runs while the first weights arrive:
//
//   launches.add<kTuning>(product::FromRows{Norm{.x = x, .out = nullptr}, Up{}}, up_problem);
//
// The second member may be a Together. The rows hook has the product's rows, and exactly its depth
// as its width, in runs of 8. Its only store is of one row of A, and the pointer is ignored, as is
// Problem::a. The product has one batch and 16-bit operands, and stores its results.
#ifndef HAWKEYE_PRODUCT_FROM_ROWS_H
#define HAWKEYE_PRODUCT_FROM_ROWS_H

#include <hawkeye/product/together.h>
#include <hawkeye/rows/hooks.h>

namespace hawkeye::families::product {

/// Each block computes all of A's reductions, and may hold all of A.
constexpr int kMostComputedRows = 8, kMostComputedElements = 16384;

template <typename RowHooks, typename Ops>
struct FromRows {
  RowHooks rows;
  Ops ops;
};

template <typename RowHooks, typename Ops>
FromRows(RowHooks, Ops) -> FromRows<RowHooks, Ops>;

template <typename Hooks>
inline constexpr bool kIsFromRows = false;
template <typename RowHooks, typename Ops>
inline constexpr bool kIsFromRows<FromRows<RowHooks, Ops>> = true;

}  // namespace hawkeye::families::product

#endif
