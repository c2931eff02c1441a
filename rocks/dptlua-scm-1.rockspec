rockspec_format = "3.0"
package = "dptlua"
version = "scm-1"

-- `luarocks make` builds the checkout that it is run in, and does not read this. docs/install.md
-- shows how to put another address here.
source = { url = "git+file:///usr/local/src/dptlua" }

description = {
   summary = "Data-parallel deep learning, scripted in Lua",
   detailed = [[
A C runtime with tensors, gradients, layers, optimizers, data loading and MPI. The rock has the
module, the dptlua command and, where CUDA is found, the back end for GPUs.]],
   license = "MIT",
   labels = { "machine-learning", "mpi" },
}

supported_platforms = { "linux" }

-- CMake looks for the C libraries, and names all that are missing at once.
dependencies = { "lua >= 5.4, < 5.5", "argparse", "dkjson", "luafilesystem", "lyaml" }

build = {
   type = "cmake",
   -- LuaRocks passes CMake nothing of its own accord.
   variables = {
      CMAKE_BUILD_TYPE = "Release",
      CMAKE_INSTALL_PREFIX = "$(PREFIX)",
      CMAKE_PREFIX_PATH = "$(LUA_DIR)",
      DPTLUA_ROCK_LIBDIR = "$(LIBDIR)",
      BUILD_TESTING = "OFF",
   },
}
