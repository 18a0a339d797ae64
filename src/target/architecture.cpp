#include "target/architecture.hpp"

#include <algorithm>

#include "support/assets.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr int kArchitectureVersion = 1;

template <typename T>
void read_checked(const Json& json, const char* name, T& field) {
  try {
    read_field(json, name, field);
  } catch (const Json::exception& error) {
    throw bad_input("field \"{}\" has the wrong type ({})", name, error.what());
  }
}

Architecture read_architecture(const fs::path& file) {
  const Json json = read_json(file);
  try {
    if (!json.is_object()) throw bad_input("expected a JSON object");
    int version = 0;
    read_checked(json, "version", version);
    if (version < 1 || version > kArchitectureVersion) {
      throw bad_input("field \"version\" must be {}, the newest that this hawkeye reads",
                      kArchitectureVersion);
    }
    auto architecture = json.get<Architecture>();
    if (architecture.name != file.stem()) {
      throw bad_input(R"(field "name" must be "{}", as the file is named)", file.stem().string());
    }
    if (architecture.extension().empty()) {
      throw bad_input("field \"target\" must be cuda, hip or cpu");
    }
    return architecture;
  } catch (const Error& error) {
    throw bad_input("{}: {}", file.string(), error.what());
  }
}

}  // namespace

HAWKEYE_DEFINE_JSON(Peaks, card, terabytes_per_second, tflops)

void to_json(Json& json, const Architecture& value) { json = value.document; }

void from_json(const Json& json, Architecture& value) {
  read_checked(json, "name", value.name);
  read_checked(json, "chip", value.chip);
  read_checked(json, "target", value.target);
  read_checked(json, "aliases", value.aliases);
  read_checked(json, "flags", value.flags);
  read_checked(json, "runs_on", value.runs_on);
  read_checked(json, "relative", value.relative);
  read_checked(json, "peaks", value.peaks);
  read_checked(json, "counters", value.counters);
  value.document = json;
}

std::string Architecture::extension() const {
  if (target == "cuda") return ".cu";
  if (target == "hip") return ".hip";
  return target == "cpu" ? ".cpp" : "";
}

std::vector<Architecture> load_architectures(const fs::path& user_folder) {
  std::vector<fs::path> roots = {assets_folder()};
  if (!user_folder.empty()) {
    if (!fs::is_directory(user_folder)) {
      throw bad_input("--taxonomy {} is not a folder. `hawkeye taxonomy new-arch` makes one.",
                      user_folder.string());
    }
    roots.push_back(user_folder);
  }
  std::map<std::string, Architecture> by_name;
  for (const auto& root : roots) {
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(root / "taxonomy", absent)) {
      if (entry.path().extension() != ".json" || entry.path().stem() == "strategies") continue;
      by_name[entry.path().stem()] = read_architecture(entry.path());
    }
  }
  std::vector<Architecture> architectures;
  for (auto [name, architecture] : by_name) {
    if (architecture.counters.empty() && by_name.contains(architecture.relative)) {
      architecture.document["counters"] = architecture.counters =
          by_name[architecture.relative].counters;
    }
    architectures.push_back(std::move(architecture));
  }
  return architectures;
}

const Architecture& find_architecture(const std::vector<Architecture>& known,
                                      std::string_view name) {
  const auto is_wanted = [&](const std::string& text) {
    return lower_case(text) == lower_case(name);
  };
  std::vector<std::string> names;
  for (const auto& architecture : known) {
    if (is_wanted(architecture.name)) return architecture;
    names.push_back(fmt::format("{} ({})", architecture.name, architecture.chip));
  }
  for (const auto& architecture : known) {
    if (std::ranges::any_of(architecture.aliases, is_wanted)) return architecture;
  }
  throw bad_input(
      "unknown architecture '{}'. The known ones are {}. Add your own with --taxonomy DIR.", name,
      join(names, ", "));
}

}  // namespace hawkeye
