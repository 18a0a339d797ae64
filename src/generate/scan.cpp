#include <fmt/core.h>

#include "generate/families.hpp"
#include "generate/hook.hpp"

namespace hawkeye::generate {
namespace {

class ScanHook : public Hook {
 public:
  ScanHook(Cover& cover, const Fused& fused)
      : Hook(cover),
        scan_(flow_[fused.heads[0]]),
        key_(cover.names().variable("key")),
        at_{coordinate("at.batch", 0), coordinate("at.step", 1), coordinate("at.head", 2),
            coordinate(key_, 3)} {}

  Launch print(const std::vector<Result>& results) {
    const TermId scale = terms_.number(scan_.attributes.at("scale"), Kind::kFloat);
    parts_ = {.family = "scan",
              .name = scan_.input_for("strength") >= 0 ? "delta" : "linear",
              .base = "scan::Hooks",
              .tuning = scan_.attributes.value("exact_state", false)
                            ? "scan::with_exact_state(kScanTuning)"
                            : "kScanTuning",
              .problem = {".batch = " + scan_.shape[0].text(), ".steps = " + scan_.shape[1].text(),
                          ".heads = " + scan_.shape[2].text(), ".size = " + scan_.shape[3].text(),
                          ".scale = " + terms_[scale].text, ".q = " + operand("query"),
                          ".k = " + operand("key"), ".v = " + operand("value"),
                          ".out = " + results[0].buffer.name}};
    if (scan_.input_for("state") >= 0)
      parts_.problem.push_back(".first_state = " + operand("state"));
    if (results.size() > 1) parts_.problem.push_back(".last_state = " + results[1].buffer.name);

    const NodeId decay = scan_.input_for("log_decay");
    const bool is_by_key = decay >= 0 && flow_[decay].shape[3] != 1;
    if (is_by_key && scan_.input_for("strength") >= 0)
      scan_.decline("the scan family has no delta rule with a decay for each key");
    add_hook("log_decay",
             is_by_key ? "key_log_decay(scan::At at, int " + key_ + ')' : "log_decay(scan::At at)");
    add_hook("strength", "strength(scan::At at)");
    const std::string x = cover_.names().variable("x");
    for (const std::string role : {"query", "key"}) {
      given_[scan_.input_for(role)] = terms_.add({.text = x, .kind = Kind::kFloat});
      add_hook(role + "_feature", fmt::format("{}_feature(float {})", role, x));
    }
    return assemble(parts_);
  }

 private:
  Index coordinate(const std::string& name, int axis) {
    return Index::of(terms_.coordinate(name, Varies::kNever), scan_.shape[axis]);
  }

  std::string operand(const char* role) {
    const Buffer buffer = cover_.need(scan_.input_for(role));
    reads_.insert(buffer.name);
    return buffer.name;
  }

  void add_hook(const std::string& role, const std::string& head) {
    const NodeId id = scan_.input_for(role);
    if (id < 0) return;
    forget_elements();
    add_function(parts_, "float " + head, element(id, broadcast(at_, flow_[id].shape)));
  }

  const Value& scan_;
  std::string key_;
  Coordinates at_;
  Parts parts_;
};

}  // namespace

Launch launch_scan(Cover& cover, const Fused& fused, const std::vector<Result>& results) {
  return ScanHook(cover, fused).print(results);
}

}  // namespace hawkeye::generate
