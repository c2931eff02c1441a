# The product's planning code with the real cuDNN, and nothing that stands in for it.
pkg_search_module(CMocka QUIET IMPORTED_TARGET cmocka)
if(NOT CMocka_FOUND)
  dptlua_add_test(cuda.planning_test ${CMAKE_COMMAND} -E echo "It needs cmocka (libcmocka-dev).")
  set_tests_properties(cuda.planning_test PROPERTIES WILL_FAIL TRUE)
  return()
endif()

set(sources ${PROJECT_SOURCE_DIR}/src)
function(dptlua_add_planning_test name)
  add_executable(${name} ${name}.c cards.c ${ARGN}
    ${sources}/backend/cuda/descriptor.c ${sources}/backend/cuda/engine.c ${sources}/core/status.c)
  target_include_directories(${name} PRIVATE ${sources})
  target_link_libraries(${name} PRIVATE
    dptlua_cuda_headers ${CUDNN_LIBRARY} PkgConfig::CMocka ${CMAKE_DL_LIBS})
  dptlua_add_test(cuda.${name} $<TARGET_FILE:${name}>)
endfunction()

dptlua_add_planning_test(planning_test shapes.c ${sources}/backend/cuda/conv_plan.c)

find_file(CUDA_STUB_DRIVER libcuda.so PATHS ${CUDAToolkit_LIBRARY_DIR}/stubs NO_DEFAULT_PATH)
if(CUDA_STUB_DRIVER AND CUDNN_VERSION VERSION_GREATER_EQUAL 9.16)
  dptlua_add_planning_test(attention_planning_test ${sources}/backend/cuda/attention_plan.c)
  target_compile_definitions(attention_planning_test PRIVATE STUB_DRIVER="${CUDA_STUB_DRIVER}")
  target_link_options(attention_planning_test PRIVATE LINKER:--wrap=cudnnBackendSetAttribute)
else()
  dptlua_add_test(cuda.attention_planning_test $<TARGET_FILE:dptlua> ${support}/skip.lua
    "it needs cuDNN 9.16, and the toolkit's stub of the driver")
endif()

# What the back end does when its first plan will not serve, on the stand-ins.
add_executable(fallback_test fallback_test.c shapes.c)
target_compile_definitions(fallback_test PRIVATE
  STAND_IN_PLUGIN="$<TARGET_FILE:dptlua_cuda_stand_in>")
target_link_libraries(fallback_test PRIVATE dptlua_runtime PkgConfig::CMocka ${CMAKE_DL_LIBS})
add_dependencies(fallback_test dptlua_cuda_stand_in)
dptlua_add_test(cuda.fallback_test $<TARGET_FILE:fallback_test>)
