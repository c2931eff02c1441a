# Tests of the CUDA back end that need no GPU. Each tests/lua/cuda/*_spec.lua is one CTest test.
if(NOT DPTLUA_HAS_CUDA)
  dptlua_add_test(cuda $<TARGET_FILE:dptlua> ${support}/skip.lua
    "this build has no CUDA back end: ${cuda_obstacle}")
  return()
endif()

enable_language(CXX)
set(spec_folder ${PROJECT_SOURCE_DIR}/tests/lua)

if(TARGET dptlua_cuda)
  dptlua_add_test(cuda.real_plugin $<TARGET_FILE:dptlua> ${support}/run_spec.lua
    ${spec_folder}/cuda/real_plugin.lua ENVIRONMENT DPTLUA_CUDA_PLUGIN=$<TARGET_FILE:dptlua_cuda>)
endif()

include(emulator/sources.cmake)
include(stand_ins/sources.cmake)
add_subdirectory(emulator)
add_subdirectory(planning)
add_subdirectory(stand_ins)

# The product's sources, with its kernels run on the host and NVIDIA's device calls replaced.
add_library(dptlua_cuda_stand_in MODULE ${DPTLUA_CUDA_C_SOURCES} traffic.c)
target_include_directories(dptlua_cuda_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(dptlua_cuda_stand_in PRIVATE
  dptlua_cuda_headers dptlua_emulated_kernels dptlua_stand_ins)
target_link_options(dptlua_cuda_stand_in PRIVATE
  LINKER:--no-undefined,--wrap=dpt_cuda_own_kernels,--wrap=dpt_cuda_add_bias)

# A plug-in that needs a library which the loader cannot find.
add_library(absent SHARED absent.c)
add_library(incomplete_plugin MODULE absent.c)
target_link_options(incomplete_plugin PRIVATE LINKER:--no-as-needed)
target_link_libraries(incomplete_plugin PRIVATE absent)
set_target_properties(incomplete_plugin PROPERTIES SKIP_BUILD_RPATH ON)

# Under NVML's own name, in a folder that only its test searches.
add_library(nvml_stand_in SHARED nvml.c)
set_target_properties(nvml_stand_in PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml)

# dptlua_add_stand_in_test(NAME SPEC [VARIABLE=VALUE...])
function(dptlua_add_stand_in_test name spec)
  dptlua_add_test(cuda.${name} $<TARGET_FILE:dptlua> ${support}/run_spec.lua ${spec}
    ENVIRONMENT
      DPTLUA_CUDA_PLUGIN=$<TARGET_FILE:dptlua_cuda_stand_in>
      DPTLUA_SELF_TEST=off
      XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache
      ${ARGN})
endfunction()

file(GLOB cuda_specs CONFIGURE_DEPENDS ${spec_folder}/cuda/*_spec.lua)
foreach(spec IN LISTS cuda_specs)
  cmake_path(GET spec STEM name)
  dptlua_add_stand_in_test(${name} ${spec}
    DPTLUA_INCOMPLETE_PLUGIN=$<TARGET_FILE:incomplete_plugin>
    DPTLUA_NVML_FOLDER=$<TARGET_FILE_DIR:nvml_stand_in>)
endforeach()

# The CPU's own specs, on the device. The two tables run the same kernel templates, so between
# them each kernel meets both thread orders, both priorities and both kinds of pool.
set(one_way DPTLUA_TEST_DEVICE=cuda STAND_IN_PRIORITY=compute EMULATOR_ORDER=forward)
set(other_way DPTLUA_TEST_DEVICE=cuda STAND_IN_PRIORITY=reduce EMULATOR_ORDER=reverse)
foreach(name ops_table_spec ops_dropout_spec ops_optimizer_spec ops_pooled_conv_spec)
  dptlua_add_stand_in_test(${name} ${spec_folder}/${name}.lua ${one_way} DPTLUA_POOL=exact)
endforeach()
foreach(name bf16_table_spec ops_parity_spec losses_spec tuning_spec)
  dptlua_add_stand_in_test(${name} ${spec_folder}/${name}.lua ${other_way})
endforeach()
