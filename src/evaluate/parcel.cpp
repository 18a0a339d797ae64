#include "evaluate/parcel.hpp"

#include <openssl/evp.h>

#include <algorithm>

#include "evaluate/op_files.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr size_t kLargestParcel = size_t{128} << 20;  // It must fit in one line of the protocol.

/// Where a request names Python files: `op` is an OpRequest or an OpHandle.
std::vector<Json*> op_paths(Json& request) {
  if (!request.contains("op")) return {};
  Json& op = request["op"];
  if (!op.contains("request")) return {&op["path"]};
  std::vector<Json*> paths = {&op["request"]["path"]};
  for (Json& file : op["baseline_files"]) paths.push_back(&file);
  return paths;
}

std::string to_base64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()), std::ssize(bytes));
  return text;
}

std::string from_base64(const std::string& text) {
  std::string bytes(text.size() / 4 * 3, '\0');
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                  reinterpret_cast<const unsigned char*>(text.data()), std::ssize(text));
  bytes.resize(bytes.size() - text.ends_with('=') - text.ends_with("=="));
  return bytes;
}

}  // namespace

Parcel::Parcel(const Json& request, const std::optional<std::vector<std::string>>& watched) {
  Json named = request;
  std::vector<fs::path> files;
  if (watched) files.assign(watched->begin(), watched->end());
  for (const Json* path : op_paths(named)) {
    const fs::path file = path->get<std::string>();
    files.push_back(file);
    if (!watched) std::ranges::copy(named_neighbours(file), std::back_inserter(files));
  }
  for (const auto& file : files) hashes_[file] = sha256(contents_[file] = read_file(file));
}

void Parcel::label(Json& request) const { request["files"] = hashes_; }

void Parcel::enclose(Json& request) const {
  size_t total = 0;
  for (const auto& [path, content] : contents_) {
    total += content.size();
    if (total > kLargestParcel) {
      throw bad_input(
          "with {}, the op's files are over the {} that can be sent to a worker. Put the op and "
          "its files at the same paths on that machine.",
          path, format_bytes(kLargestParcel));
    }
    request["contents"][path] = to_base64(content);
  }
}

void anchor_op_paths(Json& request) {
  for (Json* path : op_paths(request))
    *path = fs::absolute(path->get<std::string>()).lexically_normal();
}

std::optional<std::string> unpack_parcel(Json& request, const fs::path& scratch) {
  const auto files = request.value("files", std::map<std::string, std::string>());
  std::string prefix = scratch / sha256(to_text(files)).substr(0, 16);
  const auto is_unpacked = [&](const auto& file) { return fs::exists(prefix + file.first); };
  const auto is_here = [](const auto& file) {
    std::error_code ignored;
    return fs::is_regular_file(file.first, ignored) && sha256(read_file(file.first)) == file.second;
  };
  if (files.empty() || !std::ranges::all_of(files, is_unpacked)) {
    if (std::ranges::all_of(files, is_here)) return "";
    if (!request.contains("contents")) return std::nullopt;
    for (const auto& [path, text] : request["contents"].items())
      write_file(prefix + path, from_base64(text));
  }
  for (Json* path : op_paths(request)) *path = prefix + path->get<std::string>();
  return prefix;
}

}  // namespace hawkeye
