#include "support/json.hpp"

#include "support/error.hpp"
#include "support/files.hpp"

namespace hawkeye {

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json read_json(const std::filesystem::path& file) {
  try {
    return Json::parse(read_file(file));
  } catch (const Json::exception& error) {
    const std::string what = error.what();
    throw bad_input("{} is not valid JSON:{}", file.string(), what.substr(what.find(']') + 1));
  }
}

}  // namespace hawkeye
