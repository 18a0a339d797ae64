#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "support/json.hpp"

namespace hawkeye {

/// An op file and the terms on which its kernels are verified. Paths are the worker's.
struct OpRequest {
  std::string path;
  std::string name;                  ///< The class or function in that file; empty for Model.
  std::vector<std::string> sets;     ///< One shape each: "M=512,N=256".
  std::vector<std::string> ranges;   ///< "T=1..8192"
  std::string baseline = "both";     ///< eager, compile, both, or none.
  bool max_autotune = false;         ///< Adds torch.compile's max-autotune mode as a baseline.
  std::vector<std::string> against;  ///< Files with a `ModelNew`, or kernels.
  bool train = false;
  bool backward = false;  ///< The kernel gives gradients too.
  bool allow_tf32 = false;
  bool allow_libraries = false;
  std::optional<double> norm_tolerance;
  std::optional<double> element_tolerance;
  double timeout_seconds = 60;  ///< For all of one candidate's calls together.
  bool compile_only = false;
  bool emulate = false;  ///< Run on the emulator, at small sizes.
};
HAWKEYE_DECLARE_JSON(OpRequest);

struct TensorInfo {
  std::string name;
  std::string dtype;  ///< As PyTorch spells it, without "torch.".
  std::vector<int64_t> shape;
  std::string role;           ///< argument, parameter, buffer, attribute or output.
  bool updated = false;       ///< An input that the op writes in place.
  bool has_gradient = false;  ///< Under --backward: it is in `grad_in`, or in `grad_out`.
};
HAWKEYE_DECLARE_JSON(TensorInfo);

struct Scalar {
  std::string name;
  double value = 0;
};
HAWKEYE_DECLARE_JSON(Scalar);

/// The op at one shape, as a kernel meets it.
struct Signature {
  std::string set;                 ///< The --set that gives it; empty for the file's own sizes.
  std::vector<TensorInfo> inputs;  ///< Exactly hawkeye_call.in.
  std::vector<TensorInfo> outputs;
  std::vector<Scalar> scalars;
  std::map<std::string, std::string> constructor;  ///< Argument name to its Python repr.
  /// What else is the same in every call, as reprs: the modules' plain attributes ("self.eps"), and
  /// the arguments that are neither tensors nor scalars.
  std::map<std::string, std::string> fixed;
  std::map<std::string, double> flops;  ///< Of matrix products as PyTorch runs them, by dtype.
  double bytes = 0;                     ///< Inputs read once and outputs written once.
};
HAWKEYE_DECLARE_JSON(Signature);

/// A file that the op ran or read, besides its own.
struct SourceFile {
  std::string path;     ///< From the op's folder; for a library's, from where that is installed.
  std::string hash;     ///< Empty for a library's, which is no part of a verdict's identity.
  std::string excerpt;  ///< The classes and functions in it that forward ran.
};
HAWKEYE_DECLARE_JSON(SourceFile);

struct OpInfo {
  std::vector<Signature> shapes;                 ///< The timed ones; never empty.
  std::map<std::string, std::string> constants;  ///< What --set can override, as Python reprs.
  std::vector<std::string> operators;  ///< The ATen operators of one call, in order, less views.
  std::optional<Graph> graph;          ///< One for all shapes. None if the op cannot be traced.
  std::string untraced;                ///< Why not.
  /// Where the op has a scan: a graph with one node for it, from which its kernel is generated.
  std::optional<Graph> scan_graph;
  /// Under --emulate: the shapes that are run, and further ones that a kernel may decline.
  std::vector<Signature> emulated_shapes, ragged_shapes;
  std::vector<SourceFile> sources;
  std::vector<std::string> warnings;

  bool has_gradients() const;
};
HAWKEYE_DECLARE_JSON(OpInfo);

/// "bfloat16[4096,4096]"
std::string format_type(const TensorInfo& tensor);

}  // namespace hawkeye
