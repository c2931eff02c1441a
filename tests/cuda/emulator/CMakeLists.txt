# Tests of the emulator, and of the kernels alone under it. Neither needs the stand-ins.
if(NOT CMocka_FOUND)
  return() # c_tests fails, and says what to install
endif()

foreach(name emulator_test portable_emulator_test)
  add_executable(${name})
  dptlua_emulate(${name} emulator_test.cu)
  target_link_libraries(${name} PRIVATE PkgConfig::CMocka)
  dptlua_add_test(cuda.${name} $<TARGET_FILE:${name}>)
endforeach()
target_compile_definitions(portable_emulator_test PRIVATE EMULATOR_PORTABLE_SWITCH)

add_executable(kernels_test kernels_test.c comparison.c
  ${PROJECT_SOURCE_DIR}/src/backend/cuda/attention_products.c)
target_link_libraries(kernels_test PRIVATE
  dptlua_emulated_kernels dptlua_cuda_headers dptlua_runtime PkgConfig::CMocka)
dptlua_add_test(cuda.kernels_test $<TARGET_FILE:kernels_test>)
