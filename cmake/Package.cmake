# The Debian package, which `cpack` makes.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The dptlua authors" CACHE STRING "The package's maintainer")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
  GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "The dptlua command, the module for Lua 5.4, and the C library with its header.
Scripts run unchanged in one process or across MPI ranks.")

# CPack's own list of libraries would complain of the module and the plug-in, which have no soname.
set(control ${PROJECT_BINARY_DIR}/CMakeFiles/debian)
file(CONFIGURE OUTPUT ${control}/shlibs CONTENT "libdptlua 0 dptlua (>= ${PROJECT_VERSION})\n")
file(CONFIGURE OUTPUT ${control}/triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)

# dpkg-shlibdeps finds the libraries, but not what is loaded or run by name, nor which OpenBLAS.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "openmpi-bin, libopenblas0-openmp, lua-argparse, lua-dkjson, lua-filesystem, lua-yaml")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, dataset-fashion-mnist")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS lua5.4)

# Otherwise cpack would first build the tests.
set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON)
include(CPack)
