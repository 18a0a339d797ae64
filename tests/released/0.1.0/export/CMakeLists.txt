# add_subdirectory(THIS_FOLDER), then target_link_libraries(YOURS PRIVATE affine_kernel).
cmake_minimum_required(VERSION 3.22)
project(affine_kernel LANGUAGES CXX CXX)

add_library(${PROJECT_NAME} SHARED kernel.cpp c_api.cpp)
target_include_directories(${PROJECT_NAME} PUBLIC include)
target_compile_options(${PROJECT_NAME} PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-std=c++20;-O3;-ffp-contract=fast;-fopenmp;-march=native>")
# Only the functions of affine_kernel.h are visible, so one program can link several exports.
set_target_properties(${PROJECT_NAME} PROPERTIES CXX_VISIBILITY_PRESET hidden)
find_package(OpenMP REQUIRED COMPONENTS CXX)
target_link_libraries(${PROJECT_NAME} PRIVATE OpenMP::OpenMP_CXX)
