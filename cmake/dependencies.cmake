find_package(CLI11 2.1 REQUIRED)
find_package(CURL REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)
find_library(SECCOMP_LIBRARY seccomp REQUIRED)
find_path(SECCOMP_INCLUDE_DIR seccomp.h REQUIRED)
# Header-only, so that the binary runs when copied alone to a host that has neither library.
find_path(FMT_INCLUDE_DIR fmt/format.h REQUIRED)
find_path(SPDLOG_INCLUDE_DIR spdlog/spdlog.h REQUIRED)

add_library(hawkeye_dependencies INTERFACE)
target_include_directories(hawkeye_dependencies SYSTEM INTERFACE
  ${FMT_INCLUDE_DIR} ${SPDLOG_INCLUDE_DIR} ${SECCOMP_INCLUDE_DIR})
target_compile_definitions(hawkeye_dependencies INTERFACE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)
target_link_libraries(hawkeye_dependencies INTERFACE
  CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads
  ${SECCOMP_LIBRARY} ${CMAKE_DL_LIBS})
