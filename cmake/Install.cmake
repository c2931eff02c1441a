# The shared library and the Lua module, and where everything is installed. Each binary finds the
# home, with the Lua library and the plug-in, relative to itself, so an installation can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(DPTLUA_ROCK_LIBDIR "" CACHE PATH "Install as a rock, with this as LuaRocks' LIBDIR")
mark_as_advanced(DPTLUA_ROCK_LIBDIR)

set(module_folder ${CMAKE_INSTALL_LIBDIR}/lua/5.4)
if(DPTLUA_ROCK_LIBDIR)
  # LuaRocks then moves all that is in LIBDIR to its tree's folder of modules.
  set(home ${module_folder}/dptlua)
  set(module_destination ${DPTLUA_ROCK_LIBDIR})
  set(home_destination ${DPTLUA_ROCK_LIBDIR}/dptlua)
  set(examples_destination .)
  set(manual_destination doc)
else()
  set(home ${CMAKE_INSTALL_LIBDIR}/dptlua)
  set(module_destination ${module_folder})
  set(home_destination ${home})
  set(examples_destination ${CMAKE_INSTALL_DATADIR}/dptlua)
  set(manual_destination ${CMAKE_INSTALL_DOCDIR})
endif()

# Sets `result` to the relative path between two folders, each absolute or within the prefix.
function(dptlua_way result from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH way ${from} ${to})
  set(${result} ${way} PARENT_SCOPE)
endfunction()

# Readies a binary to run from `folder`. Its copy of binary.c takes the place of the runtime's.
function(dptlua_place target folder)
  dptlua_way(way ${folder} ${home})
  target_sources(${target} PRIVATE src/core/binary.c)
  target_compile_definitions(${target} PRIVATE DPT_INSTALLED_HOME="${way}")
  # It must keep finding the OpenMP build of OpenBLAS, and any library from an unusual folder.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(dptlua_products ${target})
endfunction()

# Exports only the symbols that match the pattern. Neither kind of library is ever unloaded: OpenMP's
# threads and our exit handlers would be left with no code.
function(dptlua_export_only target pattern)
  set(exports ${PROJECT_BINARY_DIR}/CMakeFiles/${target}.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: ${pattern}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports},-z,nodelete)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

add_custom_target(dptlua_products) # all that is installed

dptlua_place(dptlua ${CMAKE_INSTALL_BINDIR})
if(DPTLUA_SANITIZE)
  return() # such a library would load only into a host that is sanitized too
endif()
install(TARGETS dptlua)

# Lua's symbols come from the interpreter, so this alone is not linked with Lua.
add_library(dptlua_module MODULE src/api/library.c)
target_link_libraries(dptlua_module PRIVATE dptlua_runtime)
set_target_properties(dptlua_module PROPERTIES OUTPUT_NAME dptlua PREFIX "")
dptlua_place(dptlua_module ${module_folder})
dptlua_export_only(dptlua_module luaopen_dptlua)
install(TARGETS dptlua_module DESTINATION ${module_destination})

if(TARGET dptlua_cuda)
  get_target_property(nvidia_folders dptlua_cuda BUILD_RPATH)
  set_target_properties(dptlua_cuda PROPERTIES INSTALL_RPATH "${nvidia_folders}")
  install(TARGETS dptlua_cuda DESTINATION ${home_destination})
endif()

install(DIRECTORY lua DESTINATION ${home_destination} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY examples DESTINATION ${examples_destination} PATTERN build EXCLUDE)
install(DIRECTORY docs DESTINATION ${manual_destination})
install(FILES README.md LICENSE DESTINATION ${manual_destination})

if(DPTLUA_ROCK_LIBDIR)
  return()
endif()

# The interface only grows, so the soname stays.
add_library(dptlua_shared SHARED $<TARGET_OBJECTS:dptlua_api>)
target_include_directories(dptlua_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(dptlua_shared PRIVATE dptlua_runtime PkgConfig::Lua)
target_link_options(dptlua_shared PRIVATE LINKER:--no-undefined)
set_target_properties(dptlua_shared PROPERTIES
  OUTPUT_NAME dptlua EXPORT_NAME dptlua VERSION ${PROJECT_VERSION} SOVERSION 0)
dptlua_place(dptlua_shared ${CMAKE_INSTALL_LIBDIR})
dptlua_export_only(dptlua_shared "dptlua_*")
install(TARGETS dptlua_shared EXPORT dptlua)
install(FILES include/dptlua.h TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dptlua)
install(EXPORT dptlua NAMESPACE dptlua:: FILE dptluaConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(dptluaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/dptluaConfigVersion.cmake DESTINATION ${package_folder})

dptlua_way(way_to_headers ${CMAKE_INSTALL_LIBDIR} ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(cmake/dptlua.pc.in dptlua.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dptlua.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

include(cmake/Package.cmake)
