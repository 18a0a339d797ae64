#include "target/rocprof.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <stdexcept>

#include "support/text.hpp"

namespace hawkeye {
namespace {

/// Launched around the call by src/runner/device/rocprof_markers.hip.
constexpr std::string_view kMarkerKernel = "hawkeye_profile_marker";

/// How many of a hardware block's counters one pass can read on CDNA3 and CDNA4. Zero for a derived
/// metric, which needs an unknown number of them.
int block_capacity(const std::string& block) {
  static const std::map<std::string, int> kCapacities = {{"SQ", 8}, {"TCC", 4}, {"TCP", 4},
                                                         {"TA", 2}, {"TD", 2},  {"GRBM", 2}};
  const auto found = kCapacities.find(block);
  return found == kCapacities.end() ? 0 : found->second;
}

std::vector<std::string> csv_fields(std::string_view line) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (quoted && line.substr(i, 2) == "\"\"") {
      fields.back() += line[i++];
    } else if (line[i] == '"') {
      quoted = !quoted;
    } else if (line[i] == ',' && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += line[i];
    }
  }
  return fields;
}

/// One line of the file. Its columns differ between versions, so they are found by name.
class CsvRow {
 public:
  CsvRow(const std::vector<std::string>& header, std::string_view line) {
    const auto fields = csv_fields(line);
    if (fields.size() != header.size()) throw std::runtime_error("a row is cut short");
    for (size_t i = 0; i < header.size(); ++i) fields_[header[i]] = fields[i];
  }

  bool has(const std::string& column) const { return fields_.contains(column); }

  const std::string& text(const std::string& column) const {
    if (!has(column)) throw std::runtime_error("there is no column " + column);
    return fields_.at(column);
  }

  template <typename Number>
  Number number(const std::string& column) const {
    const std::string& field = text(column);
    Number value{};
    if (std::from_chars(field.data(), field.data() + field.size(), value).ec != std::errc()) {
      throw std::runtime_error(column + " is '" + field + "', not a number");
    }
    return value;
  }

 private:
  std::map<std::string, std::string> fields_;
};

struct Dispatch {
  std::string kernel;
  std::map<std::string, double> counters;
};

std::map<int64_t, Dispatch> read_dispatches(std::string_view csv) {
  const auto lines = lines_of(csv);
  const auto header = csv_fields(lines.empty() ? "" : lines.front());
  std::map<int64_t, Dispatch> dispatches;
  for (size_t i = 1; i < lines.size(); ++i) {
    if (lines[i].empty()) continue;
    const CsvRow row(header, lines[i]);
    auto& [kernel, counters] = dispatches[row.number<int64_t>("Dispatch_Id")];
    kernel = row.text("Kernel_Name");
    // Early versions give a row for each instance of a hardware block.
    counters[row.text("Counter_Name")] += row.number<double>("Counter_Value");
    counters["blocks"] = row.number<double>("Grid_Size") / row.number<double>("Workgroup_Size");
    if (row.has("End_Timestamp")) {
      counters["duration_ns"] = static_cast<double>(row.number<uint64_t>("End_Timestamp") -
                                                    row.number<uint64_t>("Start_Timestamp"));
    }
  }
  return dispatches;
}

}  // namespace

std::vector<std::vector<std::string>> rocprof_passes(const std::vector<std::string>& counters) {
  std::vector<std::vector<std::string>> passes;
  std::vector<std::vector<std::string>> derived;
  std::map<std::string, int> taken;
  for (auto at = counters.begin(); at != counters.end(); ++at) {
    if (std::find(counters.begin(), at, *at) != at) continue;
    const std::string block = at->substr(0, at->find('_'));
    const int capacity = block_capacity(block);
    if (capacity == 0) {
      derived.push_back({*at});
      continue;
    }
    const size_t pass = taken[block]++ / capacity;
    if (pass == passes.size()) passes.emplace_back();
    passes[pass].push_back(*at);
  }
  passes.insert(passes.end(), derived.begin(), derived.end());
  return passes;
}

void add_rocprof_pass(std::string_view csv, Json& launches) {
  std::vector<Dispatch> of_call;
  int markers = 0;
  for (const auto& [id, dispatch] : read_dispatches(csv)) {
    if (dispatch.kernel.starts_with(kMarkerKernel)) {
      ++markers;
    } else if (markers == 1) {
      of_call.push_back(dispatch);
    }
  }
  if (markers != 2) throw std::runtime_error("the call's launches are not marked");
  if (!launches.empty() && launches.size() != of_call.size()) {
    throw std::runtime_error("the call's launches differ from one pass to the next");
  }
  for (size_t i = 0; i < of_call.size(); ++i) {
    launches[i]["kernel"] = of_call[i].kernel.substr(0, of_call[i].kernel.rfind(".kd"));
    for (const auto& [name, value] : of_call[i].counters) launches[i]["counters"][name] = value;
  }
}

}  // namespace hawkeye
