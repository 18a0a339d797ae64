// The loop for few rows (mainloop.h), from the host.
#ifndef HAWKEYE_PRODUCT_SM90_FEW_ROWS_LAUNCH_H
#define HAWKEYE_PRODUCT_SM90_FEW_ROWS_LAUNCH_H

#include <hawkeye/product/sm90/few_rows/choice.h>
#include <hawkeye/product/sm90/few_rows/mainloop.h>
#include <hawkeye/product/sm90/operands.h>

namespace hawkeye::families::product::sm90::few_rows {

template <typename Arguments>
int launch_blocks(const Arguments& in, bool overlap, const hawkeye_call* call) {
  using Shape = typename Arguments::Shape;
  if (in.plan.blocks() > INT32_MAX) return HAWKEYE_UNSUPPORTED;
  return launch(stream_weights<Arguments>,
                {.grid = static_cast<unsigned>(in.plan.blocks()),
                 .block = Shape::kThreads,
                 .shared_bytes = Shared<Shape>::bytes(in.plan.stages, in.plan.most_steps()),
                 .cluster = static_cast<unsigned>(in.plan.splits()),
                 .overlap_previous = overlap},
                call, in);
}

template <typename Shape, typename... Ops>
int run_shape(const Together<Ops...>& ops, const Problems<sizeof...(Ops)>& problems,
              const Choice& choice, bool overlap, const hawkeye_call* call,
              const typename Shape::Prologue& prologue) {
  Arguments<Shape, Ops...> in{
      Members<true, Ops...>(ops), choice.plan, {problems, Shape::kColumns}, prologue};
  const Problem& first = problems.each[0];
  const auto describe = [&](Source& source, const Matrix& matrix, int64_t lines, int box_lines,
                            bool depth_first) {
    source.batches = matrix.batch_stride != 0;
    return encode<typename Shape::Operand>(source.map, first, matrix, lines, box_lines,
                                           depth_first);
  };
  bool valid =
      in.members.describe(problems.each) &&
      (Shape::kComputesA || describe(in.a, first.a, first.rows, choice.plan.tile_rows, false));
  for (int member = 0; member < in.kCount; ++member) {
    const Problem& problem = problems.each[member];
    for (int i = 0; i < Shape::kWeights; ++i) {
      valid = valid && describe(in.w[member][i], problem.w[i], problem.columns, kPanelColumns,
                                Shape::kWDepthFirst);
    }
  }
  return valid ? launch_blocks(in, overlap, call) : HAWKEYE_UNSUPPORTED;
}

/// Runs the Shape that is compiled for the choice's tile.
template <int kTile = 0, typename Prologue, typename First, typename... Rest>
int run(const Together<First, Rest...>& ops, const Problems<1 + sizeof...(Rest)>& problems,
        const Choice& choice, bool overlap, const hawkeye_call* call, const Prologue& prologue) {
  if constexpr (kTile == kTileSizeCount) {
    return HAWKEYE_UNSUPPORTED;
  } else {
    constexpr TileSize kSize = kTileSizes[kTile];
    if constexpr (kSize.is_compiled<Together<First, Rest...>>()) {
      using Shape =
          few_rows::Shape<Together<First, Rest...>, kSize.rows, kSize.panels, void, Prologue>;
      if (choice.tile == kTile)
        return run_shape<Shape>(ops, problems, choice, overlap, call, prologue);
    }
    return run<kTile + 1>(ops, problems, choice, overlap, call, prologue);
  }
}

}  // namespace hawkeye::families::product::sm90::few_rows

#endif
