# dptlua_emulated_kernels: the product's .cu files, compiled for the host, and the emulator that
# runs them. Whatever links it must define stand_in_enqueue and stand_in_skips_work.
enable_language(CXX)

set(emulator_folder ${CMAKE_CURRENT_LIST_DIR})
set(emulator_sources ${emulator_folder}/emulator.cpp ${emulator_folder}/fiber.cpp)

# Compiles a target's .cu files for the emulator.
function(dptlua_emulate target)
  target_sources(${target} PRIVATE ${emulator_sources} ${ARGN})
  # Kernels read memory through other types than it was written with, as nvcc allows.
  set(options -include ${emulator_folder}/emulator.h -fno-strict-aliasing -Wno-unknown-pragmas)
  # Higher levels take minutes over the unrolled loops, above all with sanitizers.
  list(APPEND options -O1)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${target} PRIVATE -fno-exceptions)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE dptlua_cuda_headers)
endfunction()

add_library(dptlua_emulated_kernels OBJECT)
dptlua_emulate(dptlua_emulated_kernels ${DPTLUA_CUDA_KERNEL_SOURCES})
