cmake_minimum_required(VERSION 3.21)
project(dptlua VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Data-parallel deep learning, scripted in Lua")

option(BUILD_TESTING "Build the tests" ON)
option(DPTLUA_WERROR "Treat warnings as errors" OFF)
option(DPTLUA_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)

add_compile_definitions(_GNU_SOURCE DPT_VERSION="${PROJECT_VERSION}")
# Without errno and traps, loops over sqrtf and comparisons vectorise; results are unchanged.
add_compile_options(-Wall -Wextra -fno-math-errno -fno-trapping-math)
if(DPTLUA_WERROR)
  add_compile_options(-Werror)
endif()
if(DPTLUA_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -fno-omit-frame-pointer)
  add_link_options(${sanitizers})
  # At -O2, instrumenting the unrolled loops takes minutes for each vector width.
  set_source_files_properties(src/backend/cpu/simd/variant.c PROPERTIES COMPILE_OPTIONS -O1)
  add_library(dptlua_sanitizer_settings OBJECT tests/sanitize/settings.c)
  target_link_libraries(dptlua_sanitizer_settings PRIVATE MPI::MPI_C)
  link_libraries(dptlua_sanitizer_settings)
endif()

# Everything below the public API.
file(GLOB runtime_sources CONFIGURE_DEPENDS
  src/core/*.c src/backend/*.c src/backend/cpu/*.c src/dist/*.c src/ops/*.c src/optim/*.c
  src/io/*.c src/data/*.c src/lua/*.c)
add_library(dptlua_runtime STATIC ${runtime_sources})
target_include_directories(dptlua_runtime PUBLIC src)
target_link_libraries(dptlua_runtime PUBLIC dptlua_dependencies)
include(cmake/Simd.cmake)

file(GLOB api_sources CONFIGURE_DEPENDS src/api/*.c)
add_library(dptlua_api OBJECT ${api_sources})
target_include_directories(dptlua_api PUBLIC include)
target_link_libraries(dptlua_api PUBLIC dptlua_runtime PkgConfig::Lua)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(dptlua ${cli_sources})
target_include_directories(dptlua PRIVATE src)
target_link_libraries(dptlua PRIVATE dptlua_api PkgConfig::Edit)
# Where Lua is a static library, its C modules take their symbols from the executable.
set_target_properties(dptlua PROPERTIES ENABLE_EXPORTS ON)
# In the build folder, binaries find the Lua library beside themselves.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/lua ${PROJECT_BINARY_DIR}/lua SYMBOLIC)

include(cmake/Cuda.cmake)
include(cmake/Install.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
