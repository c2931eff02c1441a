# Each tests/lua/*_spec.lua and tests/c/*_test.c is one CTest test, named after its file.
set(skip_status 77)
set(skip_folder ${CMAKE_CURRENT_BINARY_DIR}/skips)
set(support ${CMAKE_CURRENT_SOURCE_DIR}/lua/support)

# dptlua_add_test(NAME COMMAND... [ENVIRONMENT VARIABLE=VALUE...])
# The machine's GPUs are hidden, so that no verdict depends on them.
function(dptlua_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" ENVIRONMENT)
  add_test(NAME ${name} COMMAND ${test_UNPARSED_ARGUMENTS} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(environment
    CUDA_VISIBLE_DEVICES=-1
    DPTLUA_SOURCE=${PROJECT_SOURCE_DIR}
    DPTLUA_EXECUTABLE=$<TARGET_FILE:dptlua>
    DPTLUA_MPIEXEC=${MPIEXEC_EXECUTABLE}
    DPTLUA_SANITIZED=$<BOOL:${DPTLUA_SANITIZE}>
    DPTLUA_SKIP_FILE=${skip_folder}/${name}
    ${test_ENVIRONMENT})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${environment}" SKIP_RETURN_CODE ${skip_status} TIMEOUT 900)
  # The longest go first, so that no core is idle at the end.
  if(name MATCHES "table_spec|^docs_spec")
    set_tests_properties(${name} PROPERTIES COST 100)
  endif()
endfunction()

set(simd_widths baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND simd_widths avx2 avx512)
endif()

file(GLOB specs CONFIGURE_DEPENDS lua/*_spec.lua)
foreach(spec IN LISTS specs)
  cmake_path(GET spec STEM name)
  if(name MATCHES "^ops_")
    foreach(width IN LISTS simd_widths)
      dptlua_add_test(${name}.${width}
        $<TARGET_FILE:dptlua> ${support}/with_simd.lua ${width} ${support}/run_spec.lua ${spec})
    endforeach()
  else()
    dptlua_add_test(${name} $<TARGET_FILE:dptlua> ${support}/run_spec.lua ${spec})
  endif()
endforeach()

pkg_search_module(CMocka QUIET IMPORTED_TARGET cmocka)
file(GLOB c_tests CONFIGURE_DEPENDS c/*_test.c)
if(CMocka_FOUND)
  foreach(source IN LISTS c_tests)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE dptlua_api dptlua_runtime PkgConfig::CMocka)
    # Beside dptlua, so that a runtime finds the Lua library.
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    dptlua_add_test(${name} $<TARGET_FILE:${name}>)
    # cmocka exits with 0 after skip(). To skip, return the skip status from main.
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
  endforeach()
else()
  dptlua_add_test(c_tests ${CMAKE_COMMAND} -E echo "The C tests need cmocka (libcmocka-dev).")
  set_tests_properties(c_tests PROPERTIES WILL_FAIL TRUE)
endif()

# install_spec builds these against an installation. The target only tells clang-tidy their flags.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  add_library(host_programs OBJECT EXCLUDE_FROM_ALL
    ${PROJECT_SOURCE_DIR}/examples/embed/simulation.c packages/ranks_host.cpp)
  target_link_libraries(host_programs PRIVATE dptlua_api)
endif()

add_subdirectory(cuda)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/CTestCustom.cmake @ONLY CONTENT [[
set(CTEST_CUSTOM_PRE_TEST "\"@CMAKE_COMMAND@\" -E rm -rf \"@skip_folder@\"")
set(CTEST_CUSTOM_POST_TEST
  "\"@CMAKE_COMMAND@\" \"-DFOLDER=@skip_folder@\" -P \"@PROJECT_SOURCE_DIR@/cmake/ShowSkips.cmake\"")
]])
