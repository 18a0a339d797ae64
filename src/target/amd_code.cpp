#include "target/amd_code.hpp"

#include <cstring>

#include "support/text.hpp"
#include "target/vendors.hpp"

namespace hawkeye {

// Clang's offload bundle: the magic, a count, then each entry's offset, size and name with its
// length. Numbers have 64 bits, and offsets count from the magic.
std::string_view amd_code_object(std::string_view library) {
  constexpr std::string_view kMagic = "__CLANG_OFFLOAD_BUNDLE__";
  const size_t start = library.find(kMagic);
  if (start == std::string_view::npos) return {};
  const std::string_view bundle = library.substr(start);
  std::string_view rest = bundle.substr(kMagic.size());
  const auto take = [&](uint64_t bytes) {
    const std::string_view taken = rest.substr(0, bytes);
    rest.remove_prefix(taken.size());
    return taken;
  };
  const auto number = [&] {
    uint64_t value = 0;
    const std::string_view bytes = take(sizeof(value));
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  };
  for (uint64_t entries = number(); entries > 0 && !rest.empty(); --entries) {
    const uint64_t offset = number();
    const uint64_t size = number();
    if (contains(take(number()), "amdgcn") && offset <= bundle.size()) {
      return bundle.substr(offset, size);
    }
  }
  return {};
}

MachineCode read_amdgcn(const std::string& listing) {
  bool after_end = false;
  return count_instructions("amdgcn", listing, [&](const std::string& line) -> Instruction {
    if (const size_t name = line.find(" <"); line.ends_with(">:") && name != std::string::npos) {
      return {"", readable_name(line.substr(name + 2, line.size() - name - 4)) + ':'};
    }
    const size_t comment = line.find("//");
    if (!line.starts_with('\t') || comment == std::string::npos) return {};
    const std::string text = trim(line.substr(0, comment));
    std::string mnemonic = text.substr(0, text.find(' '));
    if (after_end && mnemonic == "s_nop") return {};  // Padding between functions.
    after_end = mnemonic == "s_endpgm" || mnemonic == "s_branch";
    // A buffer load names its destination in an operand, where a global one has it in the mnemonic.
    if (mnemonic.starts_with("buffer_load") && contains(text, " lds")) mnemonic += ".lds";
    return {mnemonic, "  " + text};
  });
}

// The notes are YAML, in which only a kernel's own fields are indented by four.
std::vector<FunctionResources> read_amd_resources(const std::string& notes) {
  std::vector<FunctionResources> functions;
  for (const auto& line : lines_of(notes)) {
    if (line.starts_with("  - .")) functions.emplace_back();
    const size_t colon = line.find(':');
    if (functions.empty() || !line.starts_with("    .") || colon == std::string::npos) continue;
    const std::string field = line.substr(5, colon - 5);
    const std::string value = trim(line.substr(colon + 1));
    FunctionResources& function = functions.back();
    if (field == "name") function.name = readable_name(value);
    if (field == "vgpr_count") function.registers = std::stoi(value);
    if (field == "vgpr_spill_count") function.spill_bytes = 4 * std::stoi(value);
    if (field == "private_segment_fixed_size") function.stack_bytes = std::stoi(value);
    if (field == "group_segment_fixed_size") function.shared_bytes = std::stoi(value);
  }
  return functions;
}

}  // namespace hawkeye
