#pragma once

#include <set>
#include <string>
#include <string_view>

namespace hawkeye::generate {

/// Hands out C++ identifiers that resemble the op's own words, whatever those hold.
class Names {
 public:
  Names();

  /// "model.gate_proj.weight" gives gate_proj_weight, or gate_proj_weight_2 if that is taken.
  std::string variable(std::string_view wish);
  /// "gate_proj" and "Product" give GateProjProduct.
  std::string type(std::string_view wish, std::string_view suffix);

 private:
  std::string claim(const std::string& name, std::string_view separator);

  std::set<std::string> taken_;
};

}  // namespace hawkeye::generate
