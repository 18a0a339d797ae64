#pragma once

#include <map>
#include <string>
#include <vector>

#include "generate/body.hpp"
#include "generate/cover.hpp"
#include "generate/elementwise.hpp"
#include "generate/rotation.hpp"

namespace hawkeye::generate {

/// Finds the term for an element of a value, from the terms for its inputs, back to what is in
/// memory. A family says how its hooks load, and what they are given.
class Hook {
 public:
  explicit Hook(Cover& cover);
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;
  virtual ~Hook() = default;

  TermId element(NodeId id, const Coordinates& at);

 protected:
  /// One element of a buffer. By default it is a plain `read`.
  virtual TermId load(const Buffer& buffer, const Index& place);
  /// An element of a value that `reduces`. By default another launch stores the value.
  virtual std::optional<TermId> reduce(const Value& value, const Coordinates& at);
  /// Whether another launch should do a `gather` whose index changes within this hook.
  virtual bool gathers_apart(NodeId /*gather*/) const { return false; }

  /// For another function, in which `given_` may differ.
  void forget_elements() { elements_.clear(); }
  TermId from_memory(NodeId id, const Coordinates& at);
  /// The buffer's pointer, as a member of the struct, moved on by `offset`.
  TermId pointer(const Buffer& buffer, const Index& offset, bool written = false);
  /// Whether the gradient of this input, which goes to `buffer`, will be read.
  TermId is_wanted(const Buffer& buffer, int input);
  TermId access(const std::string& format, const Buffer& buffer, std::vector<TermId> operands,
                Varies varies);
  /// The digits that vary at least so much are taken out of `place`.
  Index take_varying(Index& place, Varies least) const;

  /// The struct, with these constants and functions and the members that `roots` use, and the
  /// statement that launches it on a Problem with these fields.
  struct Parts {
    std::string family, name, base, tuning;
    std::vector<std::string> constants, functions, problem;
    std::vector<TermId> roots;
  };
  Launch assemble(const Parts& parts);
  /// One that returns `term`.
  void add_function(Parts& parts, const std::string& head, TermId term,
                    Body::Types types = Body::Types::kNamed);
  /// Promises the range of the size that picks the main loop, so that no other is compiled.
  void bound(Parts& parts, std::string_view noun, const Size& size) const;

  Cover& cover_;
  const Flow& flow_;
  Terms terms_;
  Indexer indexer_;
  std::map<NodeId, TermId> given_;     ///< Values that the main loop hands to the hook.
  std::map<NodeId, TermId> partners_;  ///< The same, in the other half of a rotation.
  std::set<NodeId> computed_;          ///< This launch's own results, which it must not load.
  std::set<std::string> reads_;

 private:
  struct Member {
    std::string type, initializer;
  };

  TermId compute(NodeId id, const Coordinates& at);
  TermId constant(const Value& value);
  TermId concat(const Value& value, const Coordinates& at);
  TermId rotated_halves(const Value& value, const Rotation& rotation, const Coordinates& at);
  TermId gather(NodeId id, const Coordinates& at);

  Division division_;
  bool at_partner_ = false;
  std::map<std::string, Member> members_;
  std::map<std::vector<int>, TermId>
      elements_;                    ///< By the value, and the terms of the coordinates.
  std::map<TermId, Index> places_;  ///< The terms that are a coordinate.
};

/// The hooks of rows and products, whose columns come in runs that are loaded together.
class RunHook : public Hook {
 protected:
  RunHook(Cover& cover, const std::string& row, Size rows, Size width, int64_t run);

  TermId load(const Buffer& buffer, const Index& place) override;
  /// The current element of a value with `rows * width` of them, or the current row's one.
  Coordinates coordinates(const Sizes& shape) const;

  /// Launch::handover, for a dense matrix. Empty if a product cannot compute so large a one.
  std::string handover(const Buffer& buffer, const Size& rows, const Size& width) const;

  Size rows_, width_;
  int64_t run_;
  TermId column_, first_;
  Index row_;
};

}  // namespace hawkeye::generate
