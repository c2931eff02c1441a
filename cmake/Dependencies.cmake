# Finds what dptlua needs, and names all that is missing in one message.
include(CheckCSourceRuns)

set(missing "")

macro(dptlua_need found what package)
  if(NOT ${found})
    string(APPEND missing "  ${what} (${package})\n")
  endif()
endmacro()

# Sets `result` to whether a program exits with 0. Only success is cached, so that a package
# installed later is seen.
function(dptlua_check_runs result libraries source)
  if(CMAKE_CROSSCOMPILING)
    set(${result} TRUE PARENT_SCOPE)
    return()
  endif()
  set(CMAKE_REQUIRED_LIBRARIES ${libraries})
  set(CMAKE_REQUIRED_QUIET TRUE)
  check_c_source_runs("${source}" ${result})
  if(NOT ${result})
    unset(${result} CACHE)
  endif()
endfunction()

# Asks the Lua that we link, since its search path is the one that counts. A rock's modules are
# LuaRocks' concern.
macro(dptlua_need_lua_module module package)
  if(Lua_FOUND AND NOT DPTLUA_ROCK_LIBDIR)
    dptlua_check_runs(DPTLUA_HAS_${module} PkgConfig::Lua "
      #include <lauxlib.h>
      #include <lualib.h>
      int main(void) {
        lua_State *L = luaL_newstate();
        luaL_openlibs(L);
        return luaL_dostring(L, \"require '${module}'\");
      }")
    dptlua_need(DPTLUA_HAS_${module} "the Lua module ${module}" ${package})
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(OpenMP QUIET COMPONENTS C)
dptlua_need(OpenMP_C_FOUND "a C compiler with OpenMP" gcc)
find_package(MPI QUIET COMPONENTS C)
dptlua_need(MPI_C_FOUND "Open MPI" "libopenmpi-dev, openmpi-bin")
find_package(ZLIB QUIET)
dptlua_need(ZLIB_FOUND zlib zlib1g-dev)
find_package(JPEG QUIET)
dptlua_need(JPEG_FOUND libjpeg-turbo libjpeg-dev)
find_package(PNG QUIET)
dptlua_need(PNG_FOUND libpng libpng-dev)

find_package(PkgConfig REQUIRED)
pkg_search_module(HDF5 QUIET IMPORTED_TARGET hdf5-serial hdf5)
dptlua_need(HDF5_FOUND HDF5 libhdf5-dev)
pkg_search_module(WebP QUIET IMPORTED_TARGET libwebp)
dptlua_need(WebP_FOUND libwebp libwebp-dev)
pkg_search_module(TIFF QUIET IMPORTED_TARGET libtiff-4)
dptlua_need(TIFF_FOUND libtiff libtiff-dev)
find_path(Stb_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
dptlua_need(Stb_INCLUDE_DIR stb_image libstb-dev)
pkg_search_module(Zip QUIET IMPORTED_TARGET libzip)
dptlua_need(Zip_FOUND libzip libzip-dev)
pkg_search_module(LZF QUIET IMPORTED_TARGET liblzf)
dptlua_need(LZF_FOUND liblzf liblzf-dev)
pkg_search_module(Expat QUIET IMPORTED_TARGET expat)
dptlua_need(Expat_FOUND expat libexpat1-dev)
pkg_search_module(Curl QUIET IMPORTED_TARGET libcurl)
dptlua_need(Curl_FOUND libcurl libcurl4-openssl-dev)
pkg_search_module(Edit QUIET IMPORTED_TARGET libedit)
dptlua_need(Edit_FOUND libedit libedit-dev)
pkg_search_module(Lua QUIET IMPORTED_TARGET lua5.4 lua-5.4 lua54 lua>=5.4)
dptlua_need(Lua_FOUND "Lua 5.4 and its modules argparse, dkjson, lfs and lyaml"
  "liblua5.4-dev, lua-argparse, lua-dkjson, lua-filesystem, lua-yaml")
dptlua_need_lua_module(argparse lua-argparse)
dptlua_need_lua_module(dkjson lua-dkjson)
dptlua_need_lua_module(lfs lua-filesystem)
dptlua_need_lua_module(lyaml lua-yaml)

# Only the OpenMP build of OpenBLAS stays on the calling thread inside our parallel regions. Debian
# points libopenblas.so.0 at the pthread build whenever that is installed too, so link the file in
# the variant's own folder, which also puts that folder on the run path. Fedora calls it openblaso.
find_library(OpenBLAS_LIBRARY NAMES openblaso openblas PATH_SUFFIXES openblas-openmp)
find_path(OpenBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES openblas-openmp openblas)
if(OpenBLAS_LIBRARY AND OpenBLAS_INCLUDE_DIR)
  add_library(OpenBLAS::OpenBLAS SHARED IMPORTED)
  set_target_properties(OpenBLAS::OpenBLAS PROPERTIES
    IMPORTED_LOCATION ${OpenBLAS_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${OpenBLAS_INCLUDE_DIR})
  dptlua_check_runs(DPTLUA_HAS_OPENMP_BLAS OpenBLAS::OpenBLAS "
    #include <cblas.h>
    int main(void) { return openblas_get_parallel() != OPENBLAS_OPENMP; }")
endif()
dptlua_need(DPTLUA_HAS_OPENMP_BLAS "OpenBLAS, built with OpenMP" libopenblas-openmp-dev)
if(NOT DPTLUA_HAS_OPENMP_BLAS)
  unset(OpenBLAS_LIBRARY CACHE)
  unset(OpenBLAS_INCLUDE_DIR CACHE)
endif()

if(missing)
  message(FATAL_ERROR "These are missing, with their Debian packages in brackets:\n${missing}"
    "On Debian and Ubuntu, `make run` and `make test` install them.")
endif()

add_library(dptlua_dependencies INTERFACE)
target_link_libraries(dptlua_dependencies INTERFACE
  OpenBLAS::OpenBLAS PkgConfig::HDF5 OpenMP::OpenMP_C MPI::MPI_C Threads::Threads
  ZLIB::ZLIB JPEG::JPEG PNG::PNG PkgConfig::WebP PkgConfig::TIFF PkgConfig::Zip PkgConfig::Expat
  PkgConfig::LZF PkgConfig::Curl m)
# Lua itself is left for each binary to link, since the module must use its interpreter's.
target_include_directories(dptlua_dependencies SYSTEM INTERFACE
  ${Lua_INCLUDE_DIRS} ${Stb_INCLUDE_DIR})
